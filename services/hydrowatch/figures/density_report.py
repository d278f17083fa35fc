"""The report on a file of calls: the season's density and whether to trust it, its course, map and fit."""

from typing import Any

import numpy as np

from hydrowatch.figures import density as plots
from hydrowatch.figures.density_series import density_chart, is_partial, readable_area_km2
from hydrowatch.figures.report import render
from hydrowatch.whales.density.files import left_out, windows_table
from hydrowatch.whales.density.summary import bins_table, counted_by_noise
from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.model import Model, RangeCounts
from hydrowatch.whales.distance.site import FittedSite


def report_html(source: str, sites: list[FittedSite], found: dict[str, Densities]) -> str:
    sections = [_section(site, found[site.name]) for site in sites]
    return render("density.html", title=f"Call density: {source}", sites=sections)


def _section(site: FittedSite, found: Densities) -> dict[str, Any]:
    survey, windows, table = site.survey, found.windows, windows_table({site.name: found})
    given, area_km2 = table[table["density"].notna()], readable_area_km2(table)
    period = (
        [int(windows["window_start_ns"].min()), int(windows["window_end_ns"].max())] if len(table) else []
    )
    return {
        "name": site.name,
        "settings": survey.settings,
        "study_km2": survey.cells.area_km2.sum(),
        "calls": len(site.calls.kind),
        "left_out": left_out(site),
        "period": period,
        "windows": len(table),
        "statuses": table["status"].value_counts().to_dict(),
        "partial": int(is_partial(table).sum()),
        "effort_share": table["effort_minutes"].mean() * 6e10 / survey.settings.window_ns,
        "recorded": bool(len(site.tally.spans)),
        "season": found.season(),
        "measured": np.average(given["measured_density"], weights=given["effort_minutes"])
        if len(given)
        else 0,
        "bouts": found.dispersion**0.5,
        "area_km2": area_km2,
        "series": density_chart(table, period[0], period[1], area_km2) if period else None,
        "fit": _fit(site, site.model) if isinstance(site.model, Model) else None,
        "reason": "" if isinstance(site.model, Model) else str(site.model),
    }


def _fit(site: FittedSite, model: Model) -> dict[str, Any]:
    survey, bins = site.survey, bins_table(site, model)
    cells, counts = survey.cells, RangeCounts.of(model, survey, site.tally)
    relative = model.density(survey, cells.place)
    counted = counted_by_noise(site, model)
    deaf_db = (counted < 1 - survey.settings.max_masked_share).idxmax()
    return {
        "description": model.description,
        "bins": bins.to_dict("records"),
        "spread": np.quantile(relative, [0.05, 0.95], weights=cells.area_km2, method="inverted_cdf"),
        "map": plots.map_chart(survey, model) if model.bumps else None,
        "ranges": plots.range_charts(survey, counts) if counts.observed.any() else [],
        "localization": plots.localization_charts(survey, model, bins),
        "deaf_db": deaf_db,
        "hearing": plots.hearing_chart(counted, model.sources.noise_db[0], deaf_db)
        if model.sources
        else None,
    }
