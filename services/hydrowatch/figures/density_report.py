"""The report on a file of calls: the season's density and whether to trust it, its course, map and fit."""

from typing import Any

import numpy as np

from hydrowatch.core.times import iso_date
from hydrowatch.figures import density as plots
from hydrowatch.figures.density_map import map_chart, mean_map
from hydrowatch.figures.density_series import density_chart, is_partial, readable_area_km2
from hydrowatch.figures.report import render
from hydrowatch.whales.density.files import left_out, windows_table
from hydrowatch.whales.density.maps import density_maps
from hydrowatch.whales.density.summary import bins_table, counted_share
from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.model import MappedModel


def report_html(source: str, found: list[Densities]) -> str:
    return render("density.html", title=f"Call density: {source}", sites=[_section(own) for own in found])


def _section(found: Densities) -> dict[str, Any]:
    site, survey, windows, table = found.site, found.site.survey, found.windows, windows_table([found])
    given, area_km2 = table[table["density"].notna()], readable_area_km2(table)
    period = (
        [int(windows["window_start_ns"].min()), int(windows["window_end_ns"].max())] if len(table) else []
    )
    return {
        "name": site.label,
        "settings": survey.settings,
        "study_km2": survey.cells.area_km2.sum(),
        "calls": len(site.calls.kind),
        "left_out": left_out(site),
        "period": period,
        "windows": len(table),
        "statuses": table["status"].value_counts().to_dict(),
        "partial": int(is_partial(table).sum()),
        "effort_share": table["effort_minutes"].mean() * 6e10 / survey.settings.window_ns,
        "recorded": bool(len(site.calls.spans)),
        "season": found.season(),
        "measured": np.average(given["measured_density"], weights=given["effort_minutes"])
        if len(given)
        else 0,
        "bouts": found.dispersion**0.5,
        "area_km2": area_km2,
        "series": density_chart(table, period[0], period[1], area_km2) if period else None,
        "fit": _fit(found, site.mapped) if isinstance(site.mapped, MappedModel) else None,
        "reason": "" if isinstance(site.mapped, MappedModel) else str(site.mapped),
    }


def _fit(found: Densities, mapped: MappedModel) -> dict[str, Any]:
    survey, model, counts = mapped.survey, mapped.model, mapped.range_counts
    bins, counted, maps = (
        bins_table(found.site, mapped),
        counted_share(found.site, mapped),
        density_maps(found),
    )
    thirds = [maps[at[0] : at[-1] + 1] for at in np.array_split(range(len(maps)), 3) if len(at)]
    top = max((np.nanmax(mean_map(part)) for part in thirds), default=0)
    deaf_db = (counted < 1 - survey.settings.max_masked_share).idxmax()
    return {
        "description": model.description,
        "bins": bins.to_dict("records"),
        "spread": np.nanquantile(mean_map(maps), [0.05, 0.95]) if maps else None,
        "map": map_chart(maps) if maps else None,
        "moved": len(thirds) > 1
        and max(np.nanmean(abs(mean_map(part) - mean_map(maps))) for part in thirds) > 0.2,
        "thirds": [
            map_chart(part, f"{iso_date(part[0].start_ns)} to {iso_date(part[-1].end_ns - 1)}", top)
            for part in thirds
        ],
        "ranges": plots.range_charts(survey, counts) if counts.observed.any() else [],
        "localization": plots.localization_charts(survey, model, bins),
        "deaf_db": deaf_db,
        "hearing": plots.hearing_chart(counted, model.sources.noise_db[0], deaf_db)
        if model.sources
        else None,
    }
