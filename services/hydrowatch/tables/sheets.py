"""Turns a workbook on standard input into JSON that has each sheet as CSV.

This runs as a process of its own, under a limit on memory, because calamine fills the whole rectangle
around a sheet's cells and aborts if it cannot. One stray cell makes that rectangle gigabytes.
"""

import csv
import io
import json
import resource
import sys
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook


def sheets_as_csv(data: bytes) -> dict[str, str]:
    book, spare_cells, sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)), 2**20 + 10 * len(data), {}
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows, columns = (last + 1 for last in sheet.end or (0, 0))
        if (spare_cells := spare_cells - rows * columns) < 0:
            raise CalamineError(f"a stray cell stretches the sheet {name} to row {rows}, column {columns}")
        csv.writer(text := io.StringIO()).writerows(map(_typed, row) for row in sheet.to_python(False))
        sheets[name] = text.getvalue()
    return sheets


def _typed(cell: object) -> object:
    """A workbook stores the sensor 1 as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


if __name__ == "__main__":
    workbook = sys.stdin.buffer.read()
    for limit, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, 2**28 + 200 * len(workbook)):
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(limit, (most, most))
    try:
        json.dump(sheets_as_csv(workbook), sys.stdout)
    except CalamineError as error:
        sys.exit(str(error))
