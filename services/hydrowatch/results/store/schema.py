"""The tables: one per stored message type with a column per field, then summaries and saved state."""

from msgspec import inspect
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

from hydrowatch.core.messages import TOPICS, Message

metadata = MetaData()

_DOCUMENT = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
_SCALARS: dict[type[inspect.Type], TypeEngine] = {
    inspect.IntType: BigInteger(),
    inspect.FloatType: Double(),
    inspect.BoolType: Boolean(),
    inspect.StrType: Text(),
    inspect.LiteralType: Text(),
    inspect.BytesType: LargeBinary(),
}


def _column_type(kind: inspect.Type) -> TypeEngine:
    if isinstance(kind, inspect.UnionType):
        return _column_type(next(part for part in kind.types if not isinstance(part, inspect.NoneType)))
    if isinstance(kind, inspect.Metadata):
        return _column_type(kind.type)
    return _SCALARS.get(type(kind), _DOCUMENT)


def _table(name: str, kind: type[Message]) -> Table:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    columns = [
        Column(field.name, _column_type(field.type))
        for field in info.fields
        if field.name not in ("version", "deleted")
    ]
    return Table(name, metadata, *columns, PrimaryKeyConstraint(*kind.identity))


TABLES = {kind: _table(kind.table, kind) for kind in TOPICS.values() if kind.table}


def not_withdrawn(table: Table) -> list[ColumnElement[bool]]:
    """Return the conditions that leave out a table's withdrawn rows, if it keeps them."""
    by_status = [table.c.status != "withdrawn"] if "status" in table.c else []
    return by_status + ([~table.c.retracted] if "retracted" in table.c else [])


summaries = Table(  # its columns are those of results.summary.Summary
    "summaries",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("span_ns", BigInteger, primary_key=True),
    Column("time_ns", BigInteger, primary_key=True),
    Column("minutes", BigInteger),
    Column("qualities", _DOCUMENT),
    Column("levels", _DOCUMENT),
    Column("mean_spectrum", LargeBinary),
    Column("max_spectrum", LargeBinary),
    Column("level_counts", LargeBinary),
    Column("means", _DOCUMENT),
)

state = Table(
    "state",
    metadata,
    Column("service", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)
