"""What PostgreSQL offers to dashboards, so that they filter and compute nothing themselves.

These are made anew after every migration, so a change to one of them needs a migration, even an empty one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from hydrowatch.core.messages.levels import USABLE
from hydrowatch.core.times import DAY, HOUR, MINUTE
from hydrowatch.results.store import rates
from hydrowatch.results.store.schema import TABLES, not_withdrawn

_IN_RANGE = "c.site = $1 AND c.time_ns >= $2 / $4 * $4 AND c.time_ns < ($3 / $4 + 1) * $4"
_CALL_RATES = f"""
    call_rates(site text, from_ns bigint, to_ns bigint, window_ns bigint) RETURNS TABLE (
        sensor text, call_type text, window_start_ns bigint, effort_hours float8, rate_per_hour float8,
        corrected_per_hour float8, status text
    ) LANGUAGE sql STABLE AS $$
    SELECT sensor, call_type, window_start_ns, effort_hours, rate_per_hour, corrected_per_hour, status
    FROM ({rates.windows("postgresql", _IN_RANGE, "time_ns / $4 * $4")}) windows
    $$"""

# As on the page, a step comes from its summary, or from its minutes if it is still open or partly excluded.
_MINUTE_STEPS = f"""
    minute_steps(channel text, band text, from_ns bigint, to_ns bigint) RETURNS TABLE (
        time_ns bigint, qualities jsonb,
        quietest float8, p10 float8, median float8, p90 float8, loudest float8
    ) LANGUAGE sql STABLE AS $$
    SELECT step, qualities || jsonb_build_object('missing', span / {MINUTE} - counted),
        db[1], db[2], db[3], db[4], db[5]
    FROM (
        SELECT CASE WHEN $4 - $3 <= {2 * DAY} THEN {MINUTE}
            WHEN $4 - $3 <= {62 * DAY} THEN {HOUR} ELSE {DAY} END AS span
    ) pace, generate_series($3 / span * span, $4, span) step, LATERAL (
        (
            SELECT s.qualities, s.minutes AS counted,
                ARRAY(SELECT (s.levels -> $2 ->> n)::float8 FROM generate_series(0, 4) n) AS db
            FROM summaries s WHERE (s.channel, s.span_ns, s.time_ns) = ($1, span, step)
                AND NOT {rates.left_out("$1", "step", "step + span")}
        ) UNION ALL (
            WITH own AS (
                SELECT (m.levels ->> $2)::float8 AS level, CASE
                    WHEN {rates.left_out("$1", "m.time_ns", f"m.time_ns + {MINUTE}")} THEN 'excluded'
                    ELSE m.quality END AS quality
                FROM minutes m WHERE m.channel = $1 AND m.time_ns >= step AND m.time_ns < step + span
            )
            SELECT (
                SELECT coalesce(jsonb_object_agg(quality, n), '{{}}')
                FROM (SELECT quality, count(*) AS n FROM own GROUP BY 1) counts
            ), count(*), percentile_cont(ARRAY[0, 0.1, 0.5, 0.9, 1]) WITHIN GROUP (ORDER BY level)
                FILTER (WHERE quality IN {USABLE})
            FROM own
        ) LIMIT 1
    ) found
    $$"""


@contextmanager
def made_anew(connection: Connection) -> Iterator[None]:
    """Take the views away for a migration, which could not change their tables, and make them after it.

    Each table that keeps withdrawn rows gets a view ``standing_TABLE`` without them.
    """
    views = "SELECT viewname FROM pg_views WHERE schemaname = current_schema() AND viewname ~ '^standing_'"
    for name in connection.exec_driver_sql(views).scalars().all():
        connection.exec_driver_sql(f'DROP VIEW "{name}"')
    connection.exec_driver_sql("DROP FUNCTION IF EXISTS call_rates, minute_steps")
    yield
    for table in TABLES.values():
        if conditions := not_withdrawn(table):
            query = (
                table.select().where(*conditions).compile(connection, compile_kwargs={"literal_binds": True})
            )
            connection.exec_driver_sql(f"CREATE VIEW standing_{table.name} AS {query}")
    for function in (_CALL_RATES, _MINUTE_STEPS):
        connection.exec_driver_sql(f"CREATE FUNCTION {function}")
