"""The dashboards. ``python -m deploy.grafana.build`` writes them to ``dashboards/``."""

import json
from pathlib import Path

from deploy.grafana.panels import (
    LEVEL_UNIT,
    POSTGRES,
    alert_list,
    dashboard,
    field,
    fixed,
    interval,
    promql,
    series,
    sql,
    steps,
    table,
    variable,
    verdict,
)
from hydrowatch.core.times import DAY, HOUR

FOLDER = Path(__file__).with_name("dashboards")

SERIES = "channel = ${channel:sqlstring} AND band = ${band:sqlstring}"
WEEKS = f"{SERIES} AND $__unixEpochNanoFilter(week_ns)"
CALL_TYPE = "coalesce(nullif(call_type, ''), 'no type')"
WINDOWS = f"""site = ${{site:sqlstring}} AND {CALL_TYPE} = ${{call_type:sqlstring}}
            AND window_end_ns > $__unixEpochNanoFrom() AND window_start_ns <= $__unixEpochNanoTo()"""
WEEKLY = {"insertNulls": 8 * 86_400_000}  # a missing week breaks the line
ALERT_COLUMNS = """
        SELECT channel AS "Channel", band AS "Band", kind AS "Kind", pattern AS "Pattern",
            shift_db AS "Shift", to_timestamp(raised_ns / 1e9) AS "Raised",
            status AS "Status", summary AS "Summary", id AS "Id",
            incident AS "Incident"
        FROM standing_alerts"""
DECIBELS = {"unit": "dB", "decimals": 1}

# The walk from one series to the next takes one step in the index, however many weeks each has.
EACH_SERIES = """
        WITH RECURSIVE series AS (
            (SELECT channel, band FROM forecasts ORDER BY channel, band LIMIT 1)
            UNION ALL
            SELECT later.* FROM series, LATERAL (
                SELECT channel, band FROM forecasts WHERE (channel, band) > (series.channel, series.band)
                ORDER BY channel, band LIMIT 1
            ) later
        )"""

RANGE = "$__unixEpochNanoFrom(), $__unixEpochNanoTo()"
STEPS = f"minute_steps(${{channel:sqlstring}}, ${{band:sqlstring}}, {RANGE})"
STEPPED = "Every minute counts. A range of over 2 days is summarized by hour, and one of over 62 by day."

RATES = f"""call_rates(${{site:sqlstring}}, {RANGE},
            CASE WHEN $__unixEpochNanoTo() - $__unixEpochNanoFrom() > {60 * DAY}
                THEN {DAY} ELSE {HOUR} END)"""


def distinct(column, condition="true", table="forecasts"):
    """The values of a column of a table's key, by the same walk."""
    least = f"SELECT min({column}) FROM {table} WHERE {condition}"
    return f"""
        WITH RECURSIVE walk(name) AS (
            {least}
            UNION ALL SELECT ({least} AND {column} > name) FROM walk WHERE name IS NOT NULL
        )
        SELECT name AS {column} FROM walk WHERE name IS NOT NULL"""


def to_station(*columns):
    query = "&".join(f"var-{name.lower()}=${{__data.fields.{name}:percentencode}}" for name in columns)
    return field("Channel", links=[{"title": "Show the evidence", "url": f"/d/hydrowatch-station?{query}"}])


def fleet():
    opened = "SELECT count(*) AS incidents FROM standing_incidents WHERE cleared_ns IS NULL AND kind ="
    incidents = """
        SELECT site AS "Site", kind AS "Kind", pattern AS "Pattern", shift_db AS "Shift",
            channel AS "Channel", band AS "Band",
            to_timestamp(raised_ns / 1e9) AS "Raised", summary AS "Summary", id AS "Id"
        FROM standing_incidents WHERE cleared_ns IS NULL ORDER BY abs(shift_db) DESC"""
    troubled = """
        SELECT count(*) AS channels FROM (
            SELECT channel FROM standing_alerts WHERE cleared_ns IS NULL AND kind = 'instrument'
            UNION SELECT channel FROM health
            WHERE condition <> 'history' AND valid_until_ns < extract(epoch FROM now()) * 1e9
        ) troubled"""
    firing = 'count(ALERTS{kind="pipeline", alertstate="firing"}) or 0 * count(up{job="hydrowatch"})'
    channels = """
        SELECT channel AS "Channel", to_timestamp(data_end_ns / 1e9) AS "Newest data", latency_s AS "Delay",
            CASE WHEN condition <> 'history' AND valid_until_ns < extract(epoch FROM now()) * 1e9
                THEN 'not checked' ELSE coalesce(condition, 'history') END AS "Feed",
            quality AS "Quality", coverage AS "Coverage", problem AS "Problem"
        FROM health WHERE NOT skipped ORDER BY data_end_ns NULLS FIRST"""
    last_week = f"""{EACH_SERIES}
        SELECT channel AS "Channel", band AS "Band", to_timestamp(week_ns / 1e9) AS "Week",
            observed_db - expected_db AS "Deviation", (observed_db - expected_db) / nullif(u_db, 0) AS "In u"
        FROM series, LATERAL (
            SELECT week_ns, observed_db, expected_db, u_db FROM forecasts
            WHERE channel = series.channel AND band = series.band AND status IN ('scored', 'learning')
            ORDER BY week_ns DESC LIMIT 1
        ) latest
        ORDER BY abs(observed_db - expected_db) / nullif(u_db, 0) DESC NULLS LAST"""
    in_u = field(
        "In u",
        decimals=1,
        thresholds=steps("blue", (-2, "transparent"), (2, "orange")),
        custom_cellOptions={"type": "color-background"},
    )
    formats = [field("Newest data", unit="dateTimeFromNow"), field("Delay", unit="s")]
    panels = [
        verdict(
            "Ocean", sql(f"{opened} 'ocean'", "table"), "No change found", "orange", "Open ocean incidents."
        ),
        verdict("Instruments", sql(troubled, "table"), "No fault", "red", "In trouble, or not checked."),
        verdict("Pipeline", promql(firing, instant=True), "Running", "red", "Pipeline alerts that fire."),
        table(
            "Open incidents",
            incidents,
            about="One row for each event at a site, the largest first. Its alerts are in the next table.",
            overrides=[
                to_station("Channel", "Band"),
                field("Shift", **DECIBELS),
                field("Summary", custom_width=600),
            ],
        ),
        table(
            "Open alerts",
            f"{ALERT_COLUMNS} WHERE cleared_ns IS NULL ORDER BY raised_ns DESC",
            about="Those of replayed history too. A channel's name leads to the evidence.",
            overrides=[
                to_station("Channel", "Band"),
                field("Shift", **DECIBELS),
                field("Summary", custom_width=600),
            ],
        ),
        table(
            "Channels",
            channels,
            (12, 10),
            overrides=[to_station("Channel"), field("Coverage", unit="percentunit"), *formats],
        ),
        table(
            "Last week's P10 against the baseline",
            last_week,
            (12, 10),
            overrides=[to_station("Channel", "Band"), field("Deviation", **DECIBELS), in_u],
            empty="learning",
        ),
        alert_list("Alerts in Prometheus"),
    ]
    return dashboard("fleet", "24h", panels)


def station():
    level = f"""
        SELECT to_timestamp(week_ns / 1e9) AS time, observed_db AS "P10", expected_db AS "expected",
            expected_db - 2 * u_db AS "−2u", expected_db + 2 * u_db AS "+2u"
        FROM standing_forecasts WHERE {WEEKS} ORDER BY 1"""
    deviations = f"""
        SELECT to_timestamp(week_ns / 1e9) AS time, observed_db - expected_db AS "deviation",
            -2 * u_db AS "−2u", 2 * u_db AS "+2u"
        FROM forecasts WHERE {WEEKS} AND status = 'scored' ORDER BY 1"""
    percentiles = f"""
        SELECT to_timestamp(week_ns / 1e9) AS time,
            p1 AS "P1", p10 AS "P10", p50 AS "P50", p90 AS "P90", p99 AS "P99"
        FROM standing_weekly WHERE {WEEKS} ORDER BY 1"""
    minutes = f"""
        SELECT to_timestamp(time_ns / 1e9) AS time, quietest, p10 AS "P10", median, p90 AS "P90", loudest
        FROM {STEPS} ORDER BY 1"""
    qualities = f"""
        SELECT to_timestamp(time_ns / 1e9) AS time, key AS metric, value::bigint AS value
        FROM {STEPS}, jsonb_each_text(qualities) ORDER BY 1, 2"""
    alerts = f"""{ALERT_COLUMNS}
        WHERE channel = ${{channel:sqlstring}} ORDER BY raised_ns DESC"""
    episodes = """
        SELECT to_timestamp(onset_ns / 1e9) AS time,
            coalesce(to_timestamp(cleared_ns / 1e9), now()) AS timeend, kind || ' ' || pattern AS text
        FROM standing_alerts WHERE channel = ${channel:sqlstring}
            AND (band IN (${band:sqlstring}, '') OR pattern IN ('loud', 'pulses', 'tone', 'gain', 'limit'))
            AND onset_ns <= $__unixEpochNanoTo()
            AND (cleared_ns IS NULL OR cleared_ns >= $__unixEpochNanoFrom())"""
    channels = f"""{distinct("channel")}
        UNION SELECT channel FROM health WHERE NOT skipped ORDER BY 1"""
    bands = f"""{distinct("band", "channel = ${channel:sqlstring}")}
        UNION SELECT jsonb_object_keys(levels) FROM (
            SELECT levels FROM minutes WHERE channel = ${{channel:sqlstring}} ORDER BY time_ns DESC LIMIT 60
        ) latest ORDER BY 1"""
    around = interval("−2u", "+2u")
    dots = {"custom_drawStyle": "points", "color": fixed("text")}
    panels = [
        series(
            "Weekly P10 and what was expected",
            sql(level),
            (24, 10),
            "Each week against the forecast made before it. 19 normal weeks in 20 lie within ±2u.",
            overrides=[
                *around,
                field("P10", **dots),
                field("expected", color=fixed("blue"), custom_showPoints="never"),
            ],
            axisLabel=LEVEL_UNIT,
            **WEEKLY,
        ),
        series(
            "Deviations",
            sql(deviations),
            overrides=[*around, field("deviation", **dots)],
            axisLabel="dB",
            **WEEKLY,
        ),
        series(
            "Weekly percentiles",
            sql(percentiles),
            about="From every usable minute.",
            axisLabel=LEVEL_UNIT,
            **WEEKLY,
        ),
        series(
            "Minute levels",
            sql(minutes),
            about=STEPPED,
            overrides=[
                *interval("P10", "P90"),
                field("median", color=fixed("blue")),
                field("quietest", **dots),
                field("loudest", custom_drawStyle="points", color=fixed("orange")),
            ],
            axisLabel=LEVEL_UNIT,
            pointSize=2,
        ),
        series(
            "Minutes by quality",
            sql(qualities),
            about=STEPPED,
            drawStyle="bars",
            fillOpacity=80,
            stacking={"mode": "normal"},
        ),
        table(
            "Alerts of this channel",
            alerts,
            overrides=[field("Shift", **DECIBELS), field("Summary", custom_width=600)],
        ),
    ]
    events = """
        SELECT to_timestamp(start_ns / 1e9) AS time,
            to_timestamp(coalesce(end_ns, start_ns) / 1e9) AS timeend, kind || ' ' || id AS text
        FROM standing_events WHERE channel = ${channel:sqlstring}"""
    shading = [
        {
            "name": name,
            "datasource": POSTGRES,
            "enable": True,
            "iconColor": colour,
            "target": {"refId": "Anno", **sql(query, "table")},
        }
        for name, colour, query in [("Alerts", "orange", episodes), ("Operator's log", "purple", events)]
    ]
    return dashboard(
        "station", "2y", panels, [variable("channel", channels), variable("band", bands)], shading
    )


def calls():
    density = f"""
        SELECT to_timestamp(window_start_ns / 1e9) AS time,
            density, "lower", "upper", measured_density AS measured
        FROM standing_density WHERE {WINDOWS} ORDER BY 1"""
    counts = f"""
        SELECT to_timestamp(window_start_ns / 1e9) AS time, calls
        FROM standing_density WHERE {WINDOWS} AND status != 'no-effort' ORDER BY 1"""
    windows = f"""
        SELECT to_timestamp(window_start_ns / 1e9) AS "From", status AS "Status", calls AS "Calls",
            density AS "Density", "lower" AS "Lower", "upper" AS "Upper", note AS "Note"
        FROM standing_density WHERE {WINDOWS} ORDER BY 1 DESC LIMIT 200"""
    by_slnr = f"""
        SELECT slnr_db AS "SLNR from, dB", share.calls AS "Calls", pa AS "Pa", share.density AS "Density"
        FROM (
            SELECT by_slnr FROM standing_density WHERE {WINDOWS} AND by_slnr != '[]'
            ORDER BY window_start_ns DESC LIMIT 1
        ) latest, jsonb_to_recordset(by_slnr) AS share(slnr_db float8, calls int, pa float8, density float8)
        ORDER BY 1"""
    rates = f"""
        SELECT to_timestamp(window_start_ns / 1e9) AS time,
            concat_ws(', ', sensor, nullif(call_type, ''), label, nullif(status, 'ok')) AS metric, value
        FROM {RATES},
            LATERAL (VALUES ('as heard', rate_per_hour), ('at the reference noise', corrected_per_hour))
                AS each(label, value)
        ORDER BY 1, 2"""
    effort = f"""
        SELECT to_timestamp(window_start_ns / 1e9) AS time,
            concat_ws(', ', sensor, nullif(call_type, '')) AS metric, effort_hours AS value
        FROM {RATES} ORDER BY 1, 2"""
    bearings = """
        SELECT to_timestamp(time_ns / 1e9) AS time, bearing_deg AS bearing FROM (
            SELECT time_ns, bearing_deg FROM standing_bearings
            WHERE site = ${site:sqlstring} AND $__unixEpochNanoFilter(time_ns)
            ORDER BY time_ns DESC LIMIT 5000
        ) latest ORDER BY 1"""
    sites = f"""{distinct("site", table="call_counts")}
        UNION SELECT site FROM standing_density ORDER BY 1"""
    small = [field(name, unit="sci", decimals=2) for name in ("Density", "Lower", "Upper")]
    panels = [
        series(
            "Call rate",
            sql(rates),
            about="Calls per hour of effort, as in `export rates`, which also has the intervals. This is not "
            "a density. Each status but ok is a series of its own. Over 60 days are shown by day.",
            axisLabel="calls per hour",
            axisSoftMin=0,
            drawStyle="points",
        ),
        series("Time searched", sql(effort), unit="h", drawStyle="points"),
        series(
            "Call density with its 95% interval",
            sql(density),
            (24, 10),
            "Noise hides calls, so measured density falls in loud windows. The estimate corrects for that.",
            "sci",
            [*interval("lower", "upper"), field("density", color=fixed("blue"), custom_lineWidth=2)],
            axisLabel="calls/km²/min",
            axisSoftMin=0,
        ),
        series("Calls localized", sql(counts), (24, 6), drawStyle="bars", fillOpacity=60, axisSoftMin=0),
        table("The last 200 windows", windows, (14, 9), overrides=small),
        table("The last corrected window, by SLNR", by_slnr, (10, 9), overrides=small),
        series(
            "Bearings from a triplet",
            sql(bearings),
            (24, 8),
            "The last 5,000 calls of the range, clockwise from true north.",
            "degree",
            drawStyle="points",
            pointSize=2,
        ),
    ]
    types = f"SELECT DISTINCT {CALL_TYPE} FROM standing_density WHERE site = ${{site:sqlstring}} ORDER BY 1"
    return dashboard("calls", "1y", panels, [variable("site", sites), variable("call_type", types)])


def pipeline():
    def by_service(title, expression, unit="short", label="service", **style):
        return series(
            title, promql(expression, f"{{{{{label}}}}}"), (8, 7), unit=unit, axisSoftMin=0, **style
        )

    def worst(title, metric):
        live = f"max by (channel) (hydrowatch_{metric}) and on (channel) hydrowatch_channel_live == 1"
        return by_service(f"{title}, worst 10 channels", f"topk(10, {live})", "s", "channel")

    def rate(metric):
        return f"rate({metric}[$__rate_interval])"

    named = "* on (job, instance) group_left (service) (0 * hydrowatch_ready + 1)"
    letters = """
        SELECT to_timestamp(time_ns / 1e9) AS "Time", service AS "Service",
            origin AS "Origin", reason AS "Reason"
        FROM dead_letters ORDER BY time_ns DESC LIMIT 200"""
    panels = [
        by_service("Workers ready", "sum by (service) (hydrowatch_ready)", lineInterpolation="stepAfter"),
        by_service("Messages waiting", "sum by (service) (hydrowatch_lag_messages)"),
        by_service("Messages taken in", f"sum by (service) ({rate('hydrowatch_inputs_total')})", "cps"),
        worst("Data age", "data_age_seconds"),
        worst("Delay on arrival", "latency_seconds"),
        worst("Model age", "model_age_seconds"),
        by_service("Rejects", f"sum by (reason) ({rate('hydrowatch_rejects_total')})", "cps", "reason"),
        by_service("CPU cores", f"sum by (service) ({rate('process_cpu_seconds_total')} {named})"),
        by_service("Memory", f"max by (service) (process_resident_memory_bytes {named})", "bytes"),
        alert_list("Pipeline alerts", '{kind="pipeline"}'),
        table("The last 200 dead letters", letters, about="Input that could not be used, and why."),
    ]
    return dashboard("pipeline", "6h", panels)


def files():
    boards = (fleet, station, calls, pipeline)
    return {
        f"{board.__name__}.json": json.dumps(board(), indent=1, ensure_ascii=False) + "\n" for board in boards
    }


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text, "utf-8")
