"""Writing tables as CSV, TSV, Parquet or JSON lines."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hydrowatch.tables.columns import FORMULA_START
from hydrowatch.tables.files import replacing, table_format

_CHUNK_ROWS = 100_000


def write_table(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path | str) -> int:
    """Write a frame, or frames with the same columns and types one by one, and count the rows.

    The index is left out. Times are written in UTC, and ``datetime.date`` values as bare dates.
    A table without rows needs one empty frame to get its header. After a failure ``path`` is as it was.
    """
    kind, rows = table_format(path), 0

    def tables() -> Iterator[pa.Table]:
        nonlocal rows
        for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
            rows += len(frame)
            yield pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)

    with replacing(path) as draft, draft.open("wb") as file:
        if kind == "parquet":
            _write_parquet(tables(), file)
        elif kind == "jsonl":
            _write_json_lines(tables(), file)
        else:
            _write_delimited(tables(), file, "," if kind == "csv" else "\t")
    return rows


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Return what ``write_table`` would put in a CSV file."""
    _write_delimited(iter([pa.Table.from_pandas(frame, preserve_index=False)]), file := BytesIO(), ",")
    return file.getvalue()


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    from pyarrow import parquet

    first = next(tables, pa.table({}))
    schema = pa.schema(f.with_type(pa.string()) if pa.types.is_null(f.type) else f for f in first.schema)
    with parquet.ParquetWriter(file, schema) as writer:
        writer.write_table(first.cast(schema))
        for table in tables:
            writer.write_table(table.cast(schema))


def _write_json_lines(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    encoder = msgspec.json.Encoder()
    for table in tables:
        names = {f"column{i}": name for i, name in enumerate(table.column_names)}
        row = msgspec.defstruct("Row", list(names), rename=names, gc=False)
        for batch in _batches(table):
            file.write(encoder.encode_lines(map(row, *(column.to_pylist() for column in batch))))


def _write_delimited(tables: Iterator[pa.Table], file: BinaryIO, separator: str) -> None:
    for number, table in enumerate(tables):
        if number == 0:
            header = _cells(pa.array(table.column_names, pa.string()), separator)
            file.write(separator.join(header.to_pylist()).encode() + b"\n")
        for batch in _batches(table):
            cells = [_cells(column, separator) for column in batch]
            lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")


def _batches(table: pa.Table) -> Iterator[list[pa.Array]]:
    """A few rows of every column at a time, with times as text."""
    columns = [_coarsest(c) if pa.types.is_timestamp(c.type) else c for c in table.columns]
    for start in range(0, len(table), _CHUNK_ROWS):
        parts = [column.slice(start, _CHUNK_ROWS).combine_chunks() for column in columns]
        yield [_iso(part) if pa.types.is_timestamp(part.type) else part for part in parts]


def _coarsest(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """UTC times in the coarsest unit that loses nothing, so that whole seconds show no decimals."""
    for unit in ("s", "ms", "us"):
        try:
            return times.cast(pa.timestamp(unit))
        except pa.ArrowInvalid:
            continue
    return times.cast(pa.timestamp("ns"))


def _iso(times: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(pc.binary_replace_slice(times.cast(pa.string()), 10, 11, "T"), "Z", "")


def _cells(column: pa.Array, separator: str) -> pa.Array:
    text = column.cast(pa.string())
    if pa.types.is_primitive(column.type):
        return text
    # Text columns mostly repeat a few names, so each is looked at once.
    coded = text.dictionary_encode()
    names = coded.dictionary
    if pc.any(pc.match_substring_regex(names, f'^{FORMULA_START}|["\r\n;{separator}]')).as_py():
        names = pc.replace_substring_regex(names, f"^({FORMULA_START})", r"'\1")
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(names, '"', '""'), '"', "")
        names = pc.if_else(pc.match_substring_regex(names, f'["\r\n;{separator}]'), quoted, names)
        return names.take(coded.indices)
    return text
