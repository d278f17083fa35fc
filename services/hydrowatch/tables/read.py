"""Reading the tables that users bring."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import visible
from hydrowatch.tables.columns import FORMULA_START, MISSING, CellError, Column, heading_key
from hydrowatch.tables.dates import parse_times, parse_weeks
from hydrowatch.tables.layout import Cells, FurtherColumns, find_columns, split_cells
from hydrowatch.tables.numbers import parse_numbers
from hydrowatch.tables.workbooks import WORKBOOK_STARTS, sheet_as_csv

log = logging.getLogger(__name__)

_MISSING = pa.array(MISSING)
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "average")
_NAMES = ("site", "sensor", "channel")
"""In these columns, ``NA`` may well be meant as a name."""


def read_table(
    path: Path | str,
    columns: Sequence[Column],
    further: FurtherColumns = lambda heading: None,
    rewrite: Callable[[str], str] = str,
) -> pd.DataFrame:
    """The wanted columns of a delimited text file, a workbook or a Parquet file, indexed by line number.

    ``further`` may give a column for any other heading, as a table with a column per band needs.
    ``rewrite`` may mend the file's text first, by changing lines or putting headings before them.
    Numbers are floats, times are ``datetime64[ns, UTC]`` and text is stripped. Empty cells are NaN, NaT
    and "". An optional column that is absent or wholly empty is left out, as are empty rows.
    Raises InputError with the file, the line, the value and the cause.
    """
    path = Path(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if data.startswith(WORKBOOK_STARTS):
        data = sheet_as_csv(path, data, columns)
    given = path, data, columns, further
    cells = _parquet_cells(*given) if data.startswith(b"PAR1") else split_cells(*given, rewrite)
    del data, given
    _drop_blanks(path, cells)
    try:
        values = _parse(cells)
    except CellError as error:
        value = cells.values[error.column][error.row].as_py()
        shown = "" if value is None else f" {str(value)[:80]!r}"
        raise InputError(
            f"{path}, line {cells.lines[error.row]}: {error.column.name}{shown} {error.cause}"
        ) from None
    frame = pd.DataFrame({c.name: values[c] for c in cells.values}, pd.RangeIndex(len(cells.lines)))
    return frame.set_axis(pd.Index(cells.lines, name="line"))


def _parquet_cells(path: Path, data: bytes, columns: Sequence[Column], further: FurtherColumns) -> Cells:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows > 2**20 + 10 * len(data):
            raise InputError(f"{path}: it declares more rows than a file of its size can hold")
        table = file.read()
        places = find_columns(path, "", table.column_names, columns, further)
        text = {column: _as_text(column, table[place].combine_chunks()) for column, place in places.items()}
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    return Cells(text, np.arange(len(table)) + 1)


def _as_text(column: Column, values: pa.Array) -> pa.Array:
    if isinstance(values.type, pa.BaseExtensionType):  # pandas' periods
        return pa.array(values.to_pandas().astype("str"), pa.string())
    if pa.types.is_timestamp(values.type) and column.kind != "week":
        values = values.cast(pa.timestamp(values.type.unit))  # UTC, and far quicker to print without a zone
    return values.cast(pa.string())


def _drop_blanks(path: Path, cells: Cells) -> None:
    """Make empty cells null, then drop the rows and optional columns that hold nothing else."""
    filled = np.zeros(len(cells.lines), bool)
    for column, text in list(cells.values.items()):
        if pa.types.is_string(text.type):
            if column.kind != "path" and not pc.all(pc.ascii_is_printable(text), min_count=0).as_py():
                coded = text.dictionary_encode()
                text = pa.array(map(visible, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
            empty = pc.is_in(text := pc.utf8_trim_whitespace(text), _MISSING)
            if column.name in _NAMES and not column.required and (word := pc.max(text.filter(empty)).as_py()):
                log.warning(
                    "%s: the %s %r is read as none. If it is a name, lengthen it", path, column.name, word
                )
        else:  # Arrow reads a padded NaN as a number
            empty = text.is_null(nan_is_null=True)
        cells.values[column] = text = pc.if_else(empty, None, text) if pc.any(empty).as_py() else text
        filled |= np.asarray(text.is_valid())
    if not filled.all():
        cells.values = {column: text.filter(filled) for column, text in cells.values.items()}
        cells.lines = cells.lines[filled]
    if len(cells.lines):
        cells.values = {
            c: text for c, text in cells.values.items() if c.required or text.null_count < len(text)
        }


def _parse(cells: Cells) -> dict[Column, object]:
    for column, text in cells.values.items():
        if len(text) > 1 and heading_key(str(text[-1])) in _SUMMARIES:
            raise CellError(column, len(text) - 1, "looks like a row of totals: remove it")
    for column, text in cells.values.items():
        if text.null_count and column.required and not column.blanks:
            raise CellError(column, pc.index(text.is_null(), True).as_py(), "has no value")

    def of(*kinds: str) -> dict[Column, pa.Array]:
        return {column: text for column, text in cells.values.items() if column.kind in kinds}

    return {
        **parse_times(of("time")),
        **{column: parse_weeks(column, text) for column, text in of("week").items()},
        **parse_numbers(of("number"), cells.separator),
        **{column: _words(text) for column, text in of("text", "path").items()},
    }


def _words(text: pa.Array) -> pd.Series:
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pc.replace_substring_regex(text, f"^'({FORMULA_START})", r"\1")
    return text.fill_null("").to_pandas()
