"""A backtest's files: its tables and its self-contained report."""

from functools import partial
from itertools import groupby
from pathlib import Path

from hydrowatch.core.messages.incidents import Event, Incident
from hydrowatch.core.times import week_ns
from hydrowatch.figures import frozen_fit as paper
from hydrowatch.figures.chart import Chart
from hydrowatch.figures.report import render
from hydrowatch.figures.weekly import forecast_chart, mark_events
from hydrowatch.noise.forecaster.backtest import PLANTED_WEEKS, Backtest, planting_summary
from hydrowatch.noise.forecaster.margins import MARGIN_DRIFT_WEEKS, MARGIN_STEP_WEEKS
from hydrowatch.noise.forecaster.study import PLOTTED_SERIES, BacktestPlan, Studied
from hydrowatch.results.export.messages import alerts_frame, forecast_frame, incidents_frame
from hydrowatch.tables import replacing, write_table


def write_results(
    study: BacktestPlan,
    results: list[Studied],
    incidents: list[Incident],
    events: list[Event],
    folder: Path,
    source: str,
) -> list[str]:
    """Write the tables and the report, and return the names of the files."""
    tests = [result.test for result in results]
    alerts = [alert for test in tests for alert in test.alerts]
    write_table(forecast_frame(row for test in tests for row in test.forecasts), folder / "forecast.csv")
    write_table(alerts_frame(alerts), folder / "alerts.csv")
    write_table(incidents_frame(incidents), folder / "incidents.csv")
    channels = groupby(results[:PLOTTED_SERIES], lambda result: result.test.history.channel)
    page = render(
        "backtest.html",
        title=f"Backtest of {source}",
        tests=tests,
        alerts=sorted(alerts, key=lambda alert: alert.raised_ns),
        incidents=sorted(incidents, key=lambda incident: incident.raised_ns),
        unchecked=[one for one in incidents if one.kind == "ocean" and len(one.channels) == 1],
        plantings=[planting for test in tests for planting in test.plantings],
        channels=[(channel, list(members)) for channel, members in channels],
        plotted=PLOTTED_SERIES,
        start_ns=week_ns(study.start),
        settings=tests[0].history.settings,
        frozen=study.frozen,
        planted=study.plant_db and partial(planting_summary, shift_db=study.plant_db),
        planted_weeks=PLANTED_WEEKS,
        step_weeks=MARGIN_STEP_WEEKS,
        drift_weeks=MARGIN_DRIFT_WEEKS,
        series_chart=partial(_series_chart, events=events),
        paper=paper,
    )
    with replacing(folder / "report.html") as draft:
        draft.write_text(page, "utf-8")
    return ["forecast.csv", "alerts.csv", "incidents.csv", "report.html"]


def _series_chart(test: Backtest, events: list[Event]) -> Chart:
    chart, start_ns = forecast_chart(test.forecasts, test.alerts), week_ns(test.start)
    own = [event for event in events if event.channel == test.history.channel]
    if shown := [event for event in own if (event.left_out or [event.start_ns])[-1] >= start_ns]:
        mark_events(chart, shown)
    return chart
