"""Queries for the newest row of each series, whose cost does not grow with the length of history.

Neither database skips through an index by itself, so each step to the next series is spelt out as a search.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sql


def newest_identities(
    table: sql.Table, wanted: Sequence[sql.ColumnElement[bool]], only: Mapping[str, str]
) -> sql.Select[Any]:
    """Select the primary key of each series' last wanted row. A series is that key without its time."""
    *names, time = (column.name for column in table.primary_key)
    series = None
    for name in names:
        series = each_value(table, name, series, only.get(name))
    assert series is not None
    last = sql.select(table.c[time]).where(*(table.c[name] == series.c[name] for name in names), *wanted)
    last = last.order_by(table.c[time].desc()).limit(1).correlate(series)
    return sql.select(*series.c, last.scalar_subquery())


def each_value(table: sql.Table, name: str, outer: sql.CTE | None = None, only: str | None = None) -> sql.CTE:
    """List the values of a key column, for each row of ``outer``, which holds the key's earlier columns."""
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
