"""The report on a file of calls: the density series, and the fit as Thode et al. (2020) show theirs."""

from typing import Any

from hydrowatch.figures import density as plots
from hydrowatch.figures.figure import svg
from hydrowatch.figures.report import render
from hydrowatch.whales.density.files import FittedSite, windows_table
from hydrowatch.whales.density.summary import bins_table, fit_surfaces
from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.model import Model


def report_html(source: str, sites: list[FittedSite], found: dict[str, Densities]) -> str:
    sections = [_section(site, found[site.name]) for site in sites]
    return render("density.html", title=f"Call density: {source}", sites=sections)


def _section(site: FittedSite, found: Densities) -> dict[str, Any]:
    table = windows_table({site.name: found})
    return {
        "name": site.name,
        "settings": site.survey.settings,
        "calls": len(site.calls.kind),
        "left_out": site.left_out(),
        "statuses": table["status"].value_counts().to_dict(),
        "series": svg(lambda figure: plots.draw_density(figure.subplots(), table), "Call density by window"),
        "fit": _fit(site, site.model) if isinstance(site.model, Model) else None,
        "reason": "" if isinstance(site.model, Model) else str(site.model),
    }


def _fit(site: FittedSite, model: Model) -> dict[str, Any]:
    survey, counts = site.survey, site.counts
    rings = survey.rings[model.rank - 1]
    range_km, slnr_db = rings.edges / 1000, survey.slnr_edges
    observed, expected = counts[model.rank - 1].sum(0), model.expected(survey, counts)
    images = fit_surfaces(survey, model, counts)
    bins = bins_table(survey, model, counts)
    near_km = survey.near_range_m / 1000
    return {
        "key": model.description,
        "sensor": model.sensor,
        "bins": bins.to_dict("records"),
        "histograms": svg(
            lambda figure: plots.draw_histograms(figure, range_km, slnr_db, observed, expected),
            "Ranges of localized calls, and the fitted curves",
        ),
        "surfaces": svg(
            lambda figure: plots.draw_surfaces(figure, range_km, slnr_db, images, near_km, observed.sum(1)),
            "Ranges, the localization function and Pa against SLNR",
            (9, 8),
        ),
        "parameters": svg(
            lambda figure: plots.draw_parameters(figure, slnr_db, bins), "Fitted parameters by SLNR"
        ),
    }
