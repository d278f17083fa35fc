"""The map of where a site's calls were made."""

from collections.abc import Sequence

import numpy as np

from hydrowatch.core.messages.calls import DensityMap
from hydrowatch.figures.chart import INK, Chart, axis


def mean_map(maps: Sequence[DensityMap]) -> np.ndarray:
    """Return the density over all these periods as a multiple of its mean, (north, east)."""
    values = np.array([np.frombuffer(period.relative, "<f2") for period in maps], float)
    return np.average(values, 0, [period.calls_per_km2 for period in maps]).reshape(len(maps[0].y_m), -1)


def map_chart(maps: Sequence[DensityMap], title: str = "", top: float = 0) -> Chart:
    """Draw their mean. Land is left blank. The colours reach to ``top`` at least."""
    values, (east, north) = mean_map(maps), np.transpose(maps[0].sensors) / 1000
    across = axis(f"East (km){title and ', '}{title}", showgrid=False, constrain="domain")
    chart = Chart(across, axis("North (km)", showgrid=False, scaleanchor="x", constrain="domain"), 400)
    x, y = np.divide(maps[0].x_m, 1000), np.divide(maps[0].y_m, 1000)
    chart.image(x, y, values, "× the mean", zmin=0, zmax=max(2, top, np.nanmax(values)))
    outline = {"symbol": "triangle-up", "line": {"color": INK, "width": 1}}
    chart.dots(east, north, "", "#ffffff", 10, marker=outline)
    return chart
