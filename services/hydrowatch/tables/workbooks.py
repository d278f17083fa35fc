"""Excel and OpenDocument workbooks. The sheet that holds the table is handed on as CSV."""

import csv
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from hydrowatch.core.errors import InputError
from hydrowatch.tables.columns import Column
from hydrowatch.tables.layout import HEAD_LINES, count_named

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MOST_BYTES = 2**30


def sheet_as_csv(path: Path, data: bytes, columns: Sequence[Column]) -> bytes:
    """The sheet that names the most columns. Two that do so equally are refused, or one would be lost."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as parts:
                if sum(part.file_size for part in parts.infolist()) > _MOST_BYTES:
                    raise InputError(f"{path}: the workbook unpacks to over 1 GB: save the table as CSV")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a workbook that can be read: {error}") from None
    named = {
        name: max((count_named(list(map(str, row)), columns) for row in rows[:HEAD_LINES]), default=-1)
        for name, rows in sheets.items()
    }
    best = [name for name in named if named[name] == max(named.values())]
    if len(best) > 1 and named[best[0]] > 0:
        raise InputError(f"{path}: the sheets {', '.join(best)} each hold such a table: put it all on one")
    text = io.StringIO()
    csv.writer(text).writerows([_typed(cell) for cell in row] for name in best[:1] for row in sheets[name])
    return text.getvalue().encode()


def _typed(cell: object) -> object:
    """A workbook stores the sensor 1 as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
