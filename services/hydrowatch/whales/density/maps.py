"""The fitted maps of density as messages, on a regular grid."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator

from hydrowatch.core.messages.calls import DensityMap
from hydrowatch.whales.distance.cells import nearest
from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.joint import FLEXIBLE
from hydrowatch.whales.distance.model import MappedModel

_PIXELS = 40


def density_maps(found: Densities) -> list[DensityMap]:
    """Return a map for each period. There are none without a model, or if it takes the density to be even."""
    site, survey, mapped = found.site, found.site.survey, found.site.mapped
    if not isinstance(mapped, MappedModel) or mapped.model.key != FLEXIBLE:
        return []
    sensors, reach_m, patches = survey.places, survey.settings.max_range_m, survey.cells.patch_place
    x, y = (np.linspace(v.min() - reach_m, v.max() + reach_m, _PIXELS) for v in (sensors.real, sensors.imag))
    place = (x + 1j * y[:, None]).ravel()
    between = LinearNDInterpolator(np.c_[patches.real, patches.imag], np.log(mapped.density[:-1].T))
    values = np.exp(between(place.real, place.imag)).astype("<f2")
    values[(nearest(place, sensors)[1] > reach_m) | survey.on_land(place)] = np.nan
    length_ns = mapped.periods.length_ns
    return [
        DensityMap(
            site=site.name,
            call_type=site.call_type,
            start_ns=int(number) * length_ns,
            end_ns=int(number + 1) * length_ns,
            calls_per_km2=float(calls),
            x_m=x.round().tolist(),
            y_m=y.round().tolist(),
            relative=relative.tobytes(),
            sensors=[(at.real, at.imag) for at in sensors.round().tolist()],
        )
        for number, calls, relative in zip(mapped.periods.number, found.by_period(), values.T, strict=True)
        if calls
    ]
