"""The page's data endpoints. Each reads one figure's values, and gives its chart, caption and table."""

from collections.abc import Callable

from hydrowatch.web.data import calls, incidents, minutes, weeks
from hydrowatch.web.data.figure import Asked, Figure

FIGURES: dict[str, Callable[[Asked], Figure]] = {
    "p10": weeks.p10,
    "deviations": weeks.deviations,
    "percentiles": weeks.percentiles,
    "trend": weeks.trend,
    "years": weeks.year_on_year,
    "site": weeks.site,
    "differences": weeks.differences,
    "change": incidents.change,
    "levels": minutes.levels,
    "spectrogram": minutes.spectrogram,
    "distribution": minutes.distribution,
    "density": calls.density,
    "density-map": calls.density_map,
    "rates": calls.rates,
    "hours": calls.hours,
    "bearings": calls.bearings,
    "airguns": calls.airguns,
}
