"""What a channel's new name needs of the database itself."""

import sqlalchemy as sql

from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import TABLES, summaries
from hydrowatch.results.store.state import refuse_if_on_bus


def first_clash(reader: Reader, old: str, new: str) -> int | None:
    """Return the first time for which both channels have a minute, and their levels differ."""
    one, other = TABLES[MinuteLevels].alias(), TABLES[MinuteLevels].alias()
    query = sql.select(sql.func.min(one.c.time_ns)).where(
        one.c.channel == old,
        other.c.channel == new,
        one.c.time_ns == other.c.time_ns,
        one.c.levels != other.c.levels,
    )
    found: int | None = reader.database.rows(query)[0][0]
    return found


def move_summaries(reader: Reader, old: str, new: str, on_bus: bool) -> None:
    """Give the new name the summaries that it lacks. Those of pruned time could not be made again."""
    if not on_bus:
        refuse_if_on_bus(reader.database)
    own = summaries.alias()
    taken = sql.exists().where(
        own.c.channel == new, own.c.span_ns == summaries.c.span_ns, own.c.time_ns == summaries.c.time_ns
    )
    with reader.database.transaction() as connection:
        connection.execute(
            sql.update(summaries).where(summaries.c.channel == old, ~taken).values(channel=new)
        )
