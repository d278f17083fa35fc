"""A backtest's files: its tables and its self-contained report."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hydrowatch.figures import frozen_fit as plots
from hydrowatch.figures.baseline import draw_forecasts
from hydrowatch.figures.figure import svg
from hydrowatch.figures.report import render
from hydrowatch.noise.forecaster.backtest import PLANTED_WEEKS, Backtest, planting_summary
from hydrowatch.noise.forecaster.frozen_fit import FrozenFit, frozen_fit
from hydrowatch.noise.forecaster.records import week_ns
from hydrowatch.tables import replacing, write_table
from hydrowatch.tables.results import alerts_frame, forecast_frame

_PLOTTED_SERIES = 100


def write_results(
    tests: list[Backtest], folder: Path, source: str, frozen: bool, plant_db: float | None
) -> list[str]:
    """Write the tables and the report, and return the names of the files."""
    write_table(forecast_frame(row for test in tests for row in test.forecasts), folder / "forecast.csv")
    write_table(alerts_frame(alert for test in tests for alert in test.alerts), folder / "alerts.csv")
    page = render(
        "backtest.html",
        title=f"Backtest of {source}",
        tests=tests,
        channels=list(_channels(tests[:_PLOTTED_SERIES])),
        plotted=_PLOTTED_SERIES,
        start_ns=week_ns(tests[0].start),
        settings=tests[0].history.settings,
        frozen=frozen,
        planted=plant_db and partial(planting_summary, shift_db=plant_db),
        planted_weeks=PLANTED_WEEKS,
    )
    with replacing(folder / "report.html") as draft:
        draft.write_text(page, "utf-8")
    return ["forecast.csv", "alerts.csv", "report.html"]


def _channels(tests: list[Backtest]) -> Iterator[dict[str, Any]]:
    for channel, members in groupby(tests, lambda test: test.history.channel):
        pairs = [(test, frozen_fit(test)) for test in members]
        analyses = {test.history.band: analysis for test, analysis in pairs if analysis}
        size, label = (9, 0.6 + 1.7 * len(analyses)), f"Deviations in all bands of {channel}"
        yield {
            "name": channel,
            "series": [(test, analysis, _figures(test, analysis)) for test, analysis in pairs],
            "bands": svg(partial(plots.draw_bands, fits=analyses), label, size, fit=False)
            if analyses
            else None,
        }


def _figures(test: Backtest, analysis: FrozenFit | None) -> dict[str, Markup]:
    name, figures = f"{test.history.channel} {test.history.band} Hz", {}
    if test.forecasts:
        draw = partial(draw_forecasts, forecasts=test.forecasts, alerts=test.alerts)
        figures["forecasts"] = _panel(draw, f"Forecasts and alerts of {name}")
    if analysis:
        draw = partial(plots.draw_residuals, fit=analysis)
        figures["residuals"] = svg(draw, f"Residuals of {name}", (9, 2.4), fit=False)
        for plot in (plots.draw_fit, plots.draw_prediction, plots.draw_deviations, plots.draw_components):
            subject = plot.__name__.removeprefix("draw_")
            figures[subject] = _panel(partial(plot, fit=analysis), f"{subject.capitalize()} of {name}")
    return figures


def _panel(plot: Callable[[Axes], None], label: str) -> Markup:
    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0.08, 0.14, 0.9, 0.75))
        plot(axes)
        axes.set_title("", y=1)  # a fixed place spares matplotlib a trial layout of every tick
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0)

    return svg(draw, label, (9, 2.8), fit=False)
