"""Gives a database the tables, columns and keys of ``schema.py``, so that migrations need only move data."""

import msgspec
import sqlalchemy as sql
from sqlalchemy.schema import CreateColumn

from hydrowatch.results.store.schema import TABLES, metadata


def extend_tables(connection: sql.Connection) -> None:
    """Add what is missing. Stored rows get each new field's default."""
    metadata.create_all(connection)
    stored = sql.inspect(connection)
    for table in metadata.tables.values():
        known = {column["name"] for column in stored.get_columns(table.name)}
        for column in (column for column in table.columns if column.name not in known):
            added = sql.Column(column.name, column.type, server_default=_default(column))
            connection.exec_driver_sql(
                f"ALTER TABLE {table.name} ADD {CreateColumn(added).compile(connection)}"
            )
        if stored.get_pk_constraint(table.name)["constrained_columns"] != table.primary_key.columns.keys():
            _make_anew(connection, table)


def _default(column: sql.Column) -> str | None:
    """Return a field's default as SQL takes it. A new part of an identity that has none starts empty."""
    kinds = [kind for kind, table in TABLES.items() if table is column.table]
    fields = [field for kind in kinds for field in msgspec.structs.fields(kind) if field.name == column.name]
    if not fields or fields[0].required:
        return "" if column.primary_key else None
    value = fields[0].default_factory() if callable(fields[0].default_factory) else fields[0].default
    if value is None:
        return None
    if isinstance(column.type, sql.JSON):
        return msgspec.json.encode(value).decode()
    return (
        value.decode() if isinstance(value, bytes) else str(int(value) if isinstance(value, bool) else value)
    )


def _make_anew(connection: sql.Connection, table: sql.Table) -> None:
    """SQLite cannot change a primary key, so the rows are copied to a new table."""
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    connection.exec_driver_sql(f"CREATE TEMPORARY TABLE earlier AS SELECT {names} FROM {table.name}")
    table.drop(connection)
    table.create(connection)
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) SELECT {names} FROM earlier")
    connection.exec_driver_sql("DROP TABLE earlier")
