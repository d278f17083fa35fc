"""Describes a change by frequency. Sources share their shapes, so only a gain and a tone are named."""

import numpy as np
from scipy.ndimage import label, median_filter

from hydrowatch.core.spectra import Floats

GAIN = "a change of gain, being about equal at all frequencies"

_LOWEST_HZ = 3
"""Below this, storms far away move the level by more than any incident."""
_SMOOTH_BANDS = 7
_TONE_DB = 3
_MAINS_HZ = (50, 60)
_EQUAL_SHARE, _EQUAL_DB = 0.4, 0.5


def resembles(
    frequencies_hz: Floats, change_db: Floats, band_hz: tuple[float, float], shift_db: float
) -> str:
    """Name a change of gain or a tone, or else return "". The change moved ``band_hz`` by ``shift_db``."""
    hz, change = _known(frequencies_hz, change_db * np.sign(shift_db), band_hz)
    if len(hz) < _SMOOTH_BANDS:
        return ""
    broad = median_filter(change, _SMOOTH_BANDS, mode="mirror")
    inside = (hz >= band_hz[0]) & (hz <= band_hz[1])
    narrow = inside.any() and broad[inside].mean() < abs(shift_db) / 2
    if narrow and (tone := _tone(hz[inside], (change - broad)[inside], rose=shift_db > 0)):
        return tone
    octaves = np.gradient(hz) / hz / np.log(2)
    return GAIN if is_even(broad, octaves) and octaves.sum() >= 1.5 else ""


def described(
    frequencies_hz: Floats, change_db: Floats, band_hz: tuple[float, float], shift_db: float
) -> str:
    """Say where the level moved at least half as far as it did at most, around the peak in ``band_hz``."""
    hz, change = _known(frequencies_hz, change_db * np.sign(shift_db), band_hz)
    change, moved = median_filter(change, 3, mode="mirror"), "rose" if shift_db > 0 else "fell"
    inside = (hz >= band_hz[0]) & (hz <= band_hz[1])
    if change[inside].max(initial=0) < abs(shift_db) / 2:
        return f"the level at {band_hz[0]:g} to {band_hz[1]:g} Hz shows less than half of the change"
    peak = np.where(inside, change, -np.inf).argmax()
    runs, _ = label(change >= change[peak] / 2)
    own = runs == runs[peak]
    span = f"{hz[own][0]:.0f} to {hz[own][-1]:.0f} Hz"
    return f"the level {moved} most from {span}, by up to {change[own].max():.1f} dB"


def _known(frequencies_hz: Floats, change_db: Floats, band_hz: tuple[float, float]) -> tuple[Floats, Floats]:
    known = np.isfinite(change_db) & (frequencies_hz >= min(_LOWEST_HZ, band_hz[0]))
    return frequencies_hz[known], change_db[known]


def is_even(change_db: Floats, weights: Floats) -> bool:
    low, middle, high = np.quantile(change_db, [0.05, 0.5, 0.95], weights=weights, method="inverted_cdf")
    return bool(low * high > 0 and high - low <= max(_EQUAL_SHARE * abs(middle), _EQUAL_DB))


def _tone(hz: Floats, excess_db: Floats, rose: bool) -> str:
    """A tone stands out in one band or two, where a whale's call takes three or more."""
    peak = int(excess_db.argmax())
    if excess_db[peak] < _TONE_DB or (excess_db[max(peak - 2, 0) : peak + 3] > excess_db[peak] / 2).sum() > 2:
        return ""
    mains = any(abs(hz[peak] - step * max(round(hz[peak] / step), 1)) < 0.6 for step in _MAINS_HZ)
    tone = f"a new tone at {hz[peak]:.0f} Hz" if rose else f"the end of a tone at {hz[peak]:.0f} Hz"
    return tone + (", as mains hum makes" if mains else "")
