"""The one definition of call rates, in SQL. The exports run it, and PostgreSQL has it as a function."""

from hydrowatch.core.messages.detections import BLOCK, LEAST_CLEAR_CALLS, LEAST_SHARE, NOISE_STEP_DB
from hydrowatch.core.times import HOUR, LATEST


def left_out(channel: str, start: str, end: str) -> str:
    """Return the condition that a span of ``Event.left_out`` touches a channel's time."""
    return f"""EXISTS (
        SELECT 1 FROM events e
        WHERE e.channel = {channel} AND e.status != 'withdrawn' AND e.kind != 'note' AND e.start_ns < {end}
            AND (e.end_ns > {start} OR e.end_ns IS NULL AND e.kind != 'new-sensor')
    )"""


def blocks(dialect: str, chosen: str) -> str:
    """Return the query of each block's counts and corrections, where ``call_counts c`` meets ``chosen``.

    ``heard`` is the share of the calls at the reference noise that the block's noise leaves. ``stretch_ns``
    and ``false_share`` are null where no sample was judged.
    """
    step = f"CAST(round((c.noise_level_db - d.first_db) / {NOISE_STEP_DB} - 0.499) AS integer)"
    # A block can be quieter than the stored curve's start. PostgreSQL would count that index from the end.
    step = f"(CASE WHEN {step} < 0 THEN 0 ELSE {step} END)"
    in_sqlite = f"json_extract(d.shares, '$[' || {step} || ']')"
    same = "({0}.site, {0}.sensor, {0}.call_type) = (c.site, c.sensor, c.call_type)".format
    return f"""
        SELECT c.site, c.sensor, c.call_type, c.time_ns, c.coverage * {BLOCK / HOUR} AS hours,
            c.calls, c.confirmed, c.rejected, c.calls - c.confirmed - c.rejected AS unjudged,
            CAST({in_sqlite if dialect == "sqlite" else f"d.shares ->> {step}"} AS double precision) AS heard,
            c.noise_level_db, d.reference_noise_db, d.clear_calls,
            f.start_ns AS stretch_ns, f.share AS false_share
        FROM call_counts c
        LEFT JOIN detectability d ON {same("d")}
        LEFT JOIN false_shares f ON {same("f")} AND c.time_ns < f.end_ns AND f.start_ns = (
            SELECT max(start_ns) FROM false_shares g WHERE {same("g")} AND g.start_ns <= c.time_ns
        )
        WHERE {chosen} AND NOT {left_out("c.channel", "c.time_ns", f"c.time_ns + {BLOCK}")}"""


def windows(dialect: str, chosen: str, window_start: str) -> str:
    """Return the query of each window's rates. ``window_start`` is an expression in ``time_ns``.

    Calls that are all faint give no correction for noise, so such a sensor has no corrected rate. The
    ``LIMIT`` cuts no row. It only keeps the database from working out ``heard`` again for each sum.
    """
    return f"""
        SELECT site, sensor, call_type, window_start_ns, hours AS effort_hours, calls AS detections,
            confirmed, rejected, unreviewed, true_calls, true_calls / hours AS rate_per_hour,
            CASE WHEN rated AND NOT deaf AND (clear_calls > 0 OR calls = 0)
                THEN true_calls / equivalent_hours END AS corrected_per_hour,
            CASE WHEN rated AND deaf THEN 'masked' WHEN unreviewed > 0 THEN 'unreviewed'
                WHEN NOT rated THEN 'uncorrected' WHEN clear_calls < {LEAST_CLEAR_CALLS} THEN 'few-calls'
                ELSE 'ok' END AS status,
            noise_level_db, reference_noise_db, equivalent_hours
        FROM (
            SELECT site, sensor, call_type, {window_start} AS window_start_ns, sum(hours) AS hours,
                sum(calls) AS calls, sum(confirmed) AS confirmed, sum(rejected) AS rejected,
                sum(confirmed + unjudged * (1 - coalesce(false_share, 0))) AS true_calls,
                sum(CASE WHEN false_share IS NULL THEN unjudged ELSE 0 END) AS unreviewed,
                count(heard) = count(*) AS rated, sum(hours * heard) AS equivalent_hours,
                sum(hours * heard) < {LEAST_SHARE} * sum(hours) AS deaf,
                sum(hours * noise_level_db) / sum(hours) FILTER (WHERE noise_level_db IS NOT NULL)
                    AS noise_level_db,
                max(reference_noise_db) AS reference_noise_db, max(clear_calls) AS clear_calls
            FROM ({blocks(dialect, chosen)} LIMIT {LATEST}) blocks GROUP BY 1, 2, 3, 4
        ) sums"""
