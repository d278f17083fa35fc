"""Finds a quotation mark that is meant as text, such as a ditto mark in a note.

Raven and many scripts quote nothing. To a CSV parser, such a mark opens a cell that takes in every row
up to the next mark. A cell that really spans lines differs in that its lines are not whole rows.
"""

import csv
import re


def first_swallowing_line(body: bytes, separator: str, width: int, rows_read: int) -> int | None:
    """The number of the first line whose open quotation mark hid a whole row from the parser, if any."""
    lines = body.rstrip(b"\r\n").splitlines()
    if rows_read >= len(lines) and not body.count(b'"') % 2:
        return None
    text = [line.decode() for line in lines]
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


def _is_row(line: str, separator: str, width: int) -> bool:
    plain = line.count(separator) + 1
    return plain == width or (plain > width and re.sub(r'"[^"]*"', "", line).count(separator) + 1 == width)
