"""The newest row of each series, at a cost that does not grow with the length of history."""

from typing import Any, TypeVar

import sqlalchemy as sql

from hydrowatch.core.messages import Message
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES

M = TypeVar("M", bound=Message)


def newest(database: Database, kind: type[M], *, unless: tuple[str, ...] = (), **equal: str) -> list[M]:
    """The last row of each series, passing over those whose status is in ``unless``.

    A series is the identity without its final field, the time. Neither database skips through an
    index by itself, so each step to the next series is spelt out as a search.
    """
    table = TABLES[kind]
    *names, time = kind.identity
    series = None
    for name in names:
        series = _distinct(table, name, series, equal.get(name))
    assert series is not None
    rows = table.alias()
    last = (
        sql.select(rows.c[time])
        .where(*(rows.c[name] == series.c[name] for name in names))
        .where(*(rows.c.status != status for status in unless))
        .order_by(rows.c[time].desc())
        .limit(1)
    )
    keys = sql.select(*series.c, last.scalar_subquery())
    return database.read(kind, sql.tuple_(*table.primary_key).in_(keys))


def _distinct(table: sql.Table, name: str, outer: sql.CTE | None, only: str | None) -> sql.CTE:
    """Each value of column ``name`` for each row of ``outer``, which holds the key's earlier columns."""
    earlier = [] if outer is None else list(outer.c)

    def least(beside: Any, after: bool) -> sql.Label[str]:
        rows = table.alias()
        same = [rows.c[column.name] == beside.c[column.name] for column in earlier]
        above = [rows.c[name] > beside.c[name]] if after else []
        query = sql.select(rows.c[name]).where(*same, *above).order_by(rows.c[name]).limit(1)
        return query.scalar_subquery().label(name)

    if only is not None:
        return sql.select(*earlier, sql.cast(only, sql.Text).label(name)).cte(f"each_{name}")
    walk = sql.select(*earlier, least(outer, after=False)).cte(f"each_{name}", recursive=True)
    step = sql.select(*(walk.c[column.name] for column in earlier), least(walk, after=True))
    return walk.union_all(step.where(walk.c[name].is_not(None)))
