"""Quotation marks that are meant as text, such as a ditto or inch mark in a note.

Raven and many scripts quote nothing. To a CSV parser, such a mark opens a cell that takes in every row
up to the next mark. A cell that really spans lines differs in that its lines are not whole rows.
"""

import csv
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def quote_stray_marks(body: bytes, separator: str, width: int, wanted: set[int]) -> bytes:
    """Quotes the cells of each row that has a stray mark and stands between whole rows.

    A mark that opens a ``wanted`` cell is left alone, as "the same as above" cannot be read as text.
    """
    lines = _lines(body)
    mark = re.escape(separator)
    cell = rf'( *"([^"]|"")*" *|([^"{mark}][^{mark}]*)?)'
    sound = pc.match_substring_regex(lines, rf"^{cell}({mark}{cell})*$")
    dittos = pc.match_substring_regex(lines, rf'(^|{mark})"{mark}(.*{mark})?"({mark}|$)')
    doubtful = np.flatnonzero(~np.asarray(sound) | np.asarray(dittos)).tolist()
    if not doubtful:
        return body
    text: list[str] = lines.to_pylist()
    for at in doubtful:
        cells = text[at].split(separator)
        beside = [*text[max(at - 1, 0) : at], *text[at + 1 : at + 2]]
        if (
            len(cells) == width
            and all(not line.strip() or _is_row(line, separator, width) for line in beside)
            and not any(cells[place].startswith('"') and cells[place].count('"') % 2 for place in wanted)
        ):
            csv.writer(quoted := io.StringIO(), delimiter=separator, lineterminator="").writerow(cells)
            text[at] = quoted.getvalue()
    return "\n".join(text).encode()


def first_swallowing_line(body: bytes, separator: str, width: int, rows_read: int) -> int | None:
    """The number of the first line whose open quotation mark hid a whole row from the parser, if any."""
    lines = _lines(body.rstrip(b"\r\n"))
    if rows_read >= len(lines) and not body.count(b'"') % 2:
        return None
    text: list[str] = lines.to_pylist()
    reader, first = csv.reader(text, delimiter=separator), 0
    try:
        for _ in reader:
            spanned = text[first : reader.line_num]
            if sum(_is_row(line, separator, width) for line in spanned) > 1:
                return first + 1
            first = reader.line_num
    except csv.Error:  # the cell has outgrown any note
        return first + 1
    return None


def _lines(body: bytes) -> pa.Array:
    return pa.array(body.splitlines(), pa.string())


def _is_row(line: str, separator: str, width: int) -> bool:
    plain = line.count(separator) + 1
    return plain == width or (plain > width and re.sub(r'"[^"]*"', "", line).count(separator) + 1 == width)
