"""What the recorder notes in its database: which bus fills it, and how far it has read."""

from collections.abc import Mapping

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from hydrowatch.core.errors import InputError
from hydrowatch.results.store import state
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import state as table
from hydrowatch.results.store.state import RECORDER, bus_prefix
from hydrowatch.runtime.embedded.pipeline import saved_values


def bind(database: Database, prefix: str) -> None:
    """Tie the database to one topic prefix, so that a backtest cannot write over live results."""
    if bus_prefix(database) is None:
        row = {"service": RECORDER, "key": "bus", "name": "prefix", "value": prefix.encode()}
        with database.transaction() as connection:
            try:
                connection.execute(table.insert(), row)
            except IntegrityError:  # another recorder was quicker
                connection.rollback()
    if (bound := bus_prefix(database)) != prefix:
        raise InputError(
            f"{database.name} holds the results of the topics {bound}*: "
            f"give those of {prefix}* a database of their own"
        )


def read_offsets(database: Database) -> dict[str, int]:
    return {name: int(value) for name, value in saved_values(database, RECORDER, "offsets").items()}


def write_offsets(connection: Connection, offsets: Mapping[str, int]) -> None:
    state.write(connection, RECORDER, {("offsets", name): b"%d" % at for name, at in offsets.items()})
