"""The one reader and the one writer of tables. Importing this package loads neither pandas nor Arrow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hydrowatch.tables.columns import Column
from hydrowatch.tables.files import FORMATS, replacing, table_format

if TYPE_CHECKING:
    from hydrowatch.tables.read import read_table
    from hydrowatch.tables.write import write_table

__all__ = ["FORMATS", "Column", "read_table", "replacing", "table_format", "write_table"]

_HOMES = {"read_table": "read", "write_table": "write"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
