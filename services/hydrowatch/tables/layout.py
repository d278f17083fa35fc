"""Finding the header and the separator of a text table, and cutting it into cells."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from hydrowatch.core.errors import InputError
from hydrowatch.tables.columns import MISSING, Column, heading_key

_HEAD_BYTES, _HEAD_LINES = 2**17 - 1, 100
_SEPARATORS = ",;\t|"
_FILLER = re.compile(r'[\s,;|"]*|```\w*\s*|#.*')
"""A line that holds no data: blank, bare separators, a code fence or a comment."""


@dataclass
class Cells:
    """The wanted columns, and the line that each row stands on. They are text, unless the file is clean."""

    values: dict[Column, pa.Array]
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
    rows = _Rows(path, body, at + 1, separator, width, data.count(b'"') if b'"' in data else 0)
    return rows.read(places)


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_header(head: list[str], columns: Sequence[Column]) -> tuple[int, str]:
    """The first line, and the separator, that name the most columns. Titles and notes above are passed."""

    wanted = {key: column.name for column in columns for key in column.headings}

    def named(place: tuple[int, str]) -> tuple[int, bool, int]:
        keys = {heading_key(field) for field in _fields(head[place[0]], place[1])}
        count = len({wanted[key] for key in keys & wanted.keys()})
        return count, bool(keys), -place[0]

    places = [(at, mark) for at, line in enumerate(head) for mark in _SEPARATORS if mark in line + ","]
    return max(places, key=named)


@dataclass
class _Rows:
    path: Path
    body: pa.Buffer
    lines_above: int
    separator: str
    width: int
    quotes: int

    def read(self, places: dict[Column, int]) -> Cells:
        if not self.body.size:
            return Cells({column: pa.array([], pa.string()) for column in places}, np.arange(0))
        # Arrow converts a clean file as it reads. After semicolons, 1.234 needs a closer look.
        for zone in ("UTC", None) if self.separator != ";" else ():
            with suppress(pa.ArrowInvalid):
                return self._read(places, {"number": pa.float64(), "time": pa.timestamp("ns", zone)})
        try:
            return self._read(places, {})
        except pa.ArrowInvalid as error:
            if row := re.search(r"Row #(\d+).*invalid UTF8", str(error)):
                raise self._error(int(row[1]), "not UTF-8: save it as CSV UTF-8") from None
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
                self.body,
                arrow_csv.ReadOptions(column_names=[str(n) for n in range(self.width)], use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=self.quotes > 0,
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
        if self.quotes % 2 and count < sum(1 for _ in io.BytesIO(self.body)):
            raise self._error(count, "a quotation mark, here or above, is never closed")
        first = self.lines_above + 1
        lines = np.delete(np.arange(first, first + count), skipped)
        return Cells({c: table[str(at)].combine_chunks() for c, at in places.items()}, lines, self.separator)

    def _error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines_above + row}: {cause}")
