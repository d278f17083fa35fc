"""Finding the header and the separator of a text table, and cutting it into cells."""

import csv
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import visible
from hydrowatch.tables.columns import MISSING, Column, heading_key
from hydrowatch.tables.quotes import first_swallowing_line

FurtherColumns = Callable[[str], Column | None]

_HEAD_BYTES, _HEAD_LINES = 2**20, 100
_SEPARATORS = ",;\t|"
_FILLER = re.compile(r'[\s,;|"]*|```\w*\s*|#.*\s*')
"""A line that holds no data: blank, bare separators, a code fence or a comment."""


@dataclass
class Cells:
    """The wanted columns, and the line that each row stands on. They are text, unless the file is clean."""

    values: dict[Column, pa.Array]
    lines: np.ndarray
    separator: str = ","


def find_columns(
    path: Path, where: str, header: Sequence[str], columns: Sequence[Column], further: FurtherColumns
) -> dict[Column, int]:
    """The position of each column that the header has. A required one that it lacks is an error."""
    keys = [heading_key(name) for name in header]
    places = {}
    for column in columns:
        if found := _places(column, keys):
            if len(found) > 1:
                raise InputError(f"{path}{where}: the column {column.name} is there twice")
            places[column] = found[0]
    for place in sorted(set(range(len(header))) - set(places.values())):
        if (other := further(visible(header[place]))) and places.setdefault(other, place) != place:
            raise InputError(f"{path}{where}: the column {other.name} is there twice")
    if absent := [column.name for column in columns if column.required and column not in places]:
        names = ", ".join(name.strip() for name in header)
        raise InputError(
            f"{path}{where}: no column named {', '.join(absent)}; the header has {names[:300]!r}"
        )
    return places


def count_named(header: Sequence[str], columns: Sequence[Column]) -> int:
    """How many of the columns a row would name if it were the header."""
    keys = [heading_key(name) for name in header]
    return sum(bool(_places(column, keys)) for column in columns)


def _places(column: Column, keys: list[str]) -> list[int]:
    """Where the column's most preferred heading stands."""
    matches = ([at for at, key in enumerate(keys) if form.fullmatch(key)] for form in column.headings)
    return next(filter(None, matches), [])


def head_of(data: bytes) -> list[str]:
    """The first lines, with their endings."""
    lines = data[:_HEAD_BYTES].splitlines(keepends=True)[:_HEAD_LINES]
    return [line.decode(errors="replace") for line in lines]


def split_cells(
    path: Path, data: bytes, columns: Sequence[Column], further: FurtherColumns, rewrite: Callable[[str], str]
) -> Cells:
    text = (
        UnicodeDammit(data or b" ", user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text[:_HEAD_BYTES]:
        raise InputError(f"{path}: not a text table, as it holds a NUL character: save it as CSV UTF-8")
    try:
        head = head_of(data := rewrite(text).encode())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not "".join(head).strip():
        raise InputError(f"{path}: the file is empty")
    at, separator = _find_header(head, columns)
    header = split_fields(head[at], separator)
    places = find_columns(path, f", line {at + 1}", header, columns, further)
    # A separator at the end of the header alone, or of the rows alone, adds no column.
    first = next(
        (split_fields(line, separator) for line in head[at + 1 :] if not _FILLER.fullmatch(line)), header
    )
    spare = header[len(first) :] + first[len(header) :]
    width = len(header) if "".join(spare).strip() else len(first)
    body = data[len("".join(head[: at + 1]).encode()) :]
    if b' "' in body:  # Arrow takes a padded quotation mark for text
        body = re.sub(rf'(?m)(^|[{separator}]) +"'.encode(), rb'\1"', body)
    added_lines = data.count(b"\n") - text.count("\n")
    return _Body(path, body, at + 1 - added_lines, separator, width).read(places)


def split_fields(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):  # with the wrong separator, a long line is one field that is too large
        return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return []


def _find_header(head: list[str], columns: Sequence[Column]) -> tuple[int, str]:
    """The first line, and the separator, that name the most columns. Titles and notes above are passed."""

    def named(place: tuple[int, str]) -> tuple[int, bool, int]:
        fields = split_fields(head[place[0]], place[1])
        return count_named(fields, columns), bool(fields), -place[0]

    places = [(at, mark) for at, line in enumerate(head) for mark in _SEPARATORS if mark in line + ","]
    return max(places, key=named)


@dataclass
class _Body:
    path: Path
    body: bytes
    lines_above: int
    separator: str
    width: int

    def read(self, places: dict[Column, int]) -> Cells:
        if not self.body:
            return Cells({column: pa.array([], pa.string()) for column in places}, np.arange(0))
        # Arrow converts a clean file as it reads. After semicolons, 1.234 needs a closer look.
        for zone in ("UTC", None) if self.separator != ";" else ():
            with suppress(pa.ArrowInvalid):
                return self._read(places, {"number": pa.float64(), "time": pa.timestamp("ns", zone)})
        try:
            return self._read(places, {})
        except pa.ArrowInvalid:
            cause = "a line is over 1 MB long, or a quotation mark is never closed"
            raise InputError(f"{self.path}: {cause}") from None

    def _read(self, places: dict[Column, int], types: dict[str, pa.DataType]) -> Cells:
        skipped: list[int] = []
        ragged: list[arrow_csv.InvalidRow] = []

        def irregular(row: arrow_csv.InvalidRow) -> str:
            if _FILLER.fullmatch(row.text):
                skipped.append(row.number - 1)
                return "skip"
            ragged.append(row)
            return "error"

        wanted = {str(place): types.get(column.kind, pa.string()) for column, place in places.items()}
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(self.body),
                arrow_csv.ReadOptions(column_names=[str(n) for n in range(self.width)], use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=b'"' in self.body,
                    ignore_empty_lines=False,
                    invalid_row_handler=irregular,
                ),
                arrow_csv.ConvertOptions(
                    column_types=wanted, include_columns=list(wanted), null_values=MISSING
                ),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            hint = " (a decimal comma?)" if self.separator == "," and row.actual_columns > self.width else ""
            cause = f"{row.actual_columns} fields where the header has {self.width}{hint}: {row.text[:120]!r}"
            raise self._error(row.number, cause) from None
        count = len(table) + len(skipped)
        if b'"' in self.body and (row := first_swallowing_line(self.body, self.separator, self.width, count)):
            raise self._error(
                row, "a quotation mark, such as a ditto or inch mark, is not closed on its line"
            )
        first = self.lines_above + 1
        lines = np.delete(np.arange(first, first + count), skipped)
        return Cells({c: table[str(at)].combine_chunks() for c, at in places.items()}, lines, self.separator)

    def _error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines_above + row}: {cause}")
