"""Finding the header and the separator of a text table, and cutting it into cells."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from hydrowatch.errors import InputError
from hydrowatch.tables.columns import Column, heading_key

_HEAD_BYTES, _HEAD_LINES = 2**17 - 1, 100
_SEPARATORS = ",;\t|"
_FILLER = re.compile(r'[\s,;|"]*|```\w*\s*|#.*')
"""A line that holds no data: blank, bare separators, a code fence or a comment."""


@dataclass
class Cells:
    """The wanted columns as text, and the line that each row stands on."""

    text: dict[Column, pa.Array]
    lines: np.ndarray
    separator: str = ","


def find_columns(
    path: Path, where: str, header: Sequence[str], columns: Sequence[Column]
) -> dict[Column, int]:
    """The position of each column that the header has. A required one that it lacks is an error."""
    keys = [heading_key(name) for name in header]
    places = {}
    for column in columns:
        if key := next((key for key in column.headings if key in keys), None):
            if keys.count(key) > 1:
                raise InputError(f"{path}{where}: the column {column.name} is there twice")
            places[column] = keys.index(key)
    if absent := [column.name for column in columns if column.required and column not in places]:
        found = ", ".join(name.strip() for name in header)
        raise InputError(
            f"{path}{where}: no column named {', '.join(absent)}; the header has {found[:300]!r}"
        )
    return places


def split_cells(path: Path, data: bytes, columns: Sequence[Column]) -> Cells:
    if b"\0" in data[:_HEAD_BYTES]:
        raise InputError(f"{path}: not UTF-8 text (a workbook, or UTF-16?): save it as CSV UTF-8")
    raw_lines = data[:_HEAD_BYTES].splitlines(keepends=True)[:_HEAD_LINES]
    head = [line.decode("utf-8-sig", "replace").rstrip("\r\n") for line in raw_lines]
    if not "".join(head).strip():
        raise InputError(f"{path}: the file is empty")
    at, separator = _find_header(head, columns)
    header = _fields(head[at], separator)
    places = find_columns(path, f", line {at + 1}", header, columns)
    # A separator at the end of the header alone, or of the rows alone, adds no column.
    first = next((_fields(line, separator) for line in head[at + 1 :] if not _FILLER.fullmatch(line)), header)
    spare = header[len(first) :] + first[len(header) :]
    width = len(header) if "".join(spare).strip() else len(first)
    body = pa.py_buffer(data)[sum(map(len, raw_lines[: at + 1])) :]
    return _read_rows(path, body, at + 1, separator, width, places, quotes=data.count(b'"'))


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_header(head: list[str], columns: Sequence[Column]) -> tuple[int, str]:
    """The first line, and the separator, that name the most columns. Titles and notes above are passed."""

    def named(place: tuple[int, str]) -> tuple[int, bool, int]:
        keys = {heading_key(field) for field in _fields(head[place[0]], place[1])}
        count = sum(not keys.isdisjoint(column.headings) for column in columns)
        return count, bool(keys), -place[0]

    return max(((at, separator) for at in range(len(head)) for separator in _SEPARATORS), key=named)


def _read_rows(
    path: Path,
    body: pa.Buffer,
    above: int,
    separator: str,
    width: int,
    places: dict[Column, int],
    quotes: int,
) -> Cells:
    if not body.size:
        return Cells({column: pa.array([], pa.string()) for column in places}, np.arange(0), separator)
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def irregular(row: arrow_csv.InvalidRow) -> str:
        if _FILLER.fullmatch(row.text):
            skipped.append(row.number - 1)
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(width)]
    wanted = [str(place) for place in sorted(set(places.values()))]
    try:
        table = arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**22),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quotes > 0,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            hint = " (a decimal comma?)" if separator == "," and row.actual_columns > width else ""
            raise InputError(
                f"{path}, line {above + row.number}: {row.actual_columns} fields where the header has "
                f"{width}{hint}: {row.text[:120]!r}"
            ) from None
        if row := re.search(r"Row #(\d+).*invalid UTF8", str(error)):
            raise InputError(f"{path}, line {above + int(row[1])}: not UTF-8: save it as CSV UTF-8") from None
        raise InputError(f"{path}: a line is over 4 MB long, or a quotation mark is never closed") from None
    count = len(table) + len(skipped)
    if quotes % 2 and count < sum(1 for _ in io.BytesIO(body)):
        raise InputError(f"{path}, line {above + count} or before: a quotation mark is never closed")
    lines = np.delete(np.arange(count), skipped) + above + 1
    return Cells({c: table[str(place)].combine_chunks() for c, place in places.items()}, lines, separator)
