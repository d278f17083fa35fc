"""These rules say what a change by frequency resembles. A shape suggests a cause, and never proves one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.float64]

GAIN = "a change of gain, being about equal at all frequencies"

_LOWEST_HZ = 3
"""Below this, storms far away move the level by more than any incident."""
_SMOOTH_BANDS = 7
_TONE_DB = 3
_MAINS_HZ = (50, 60)
_EQUAL_SHARE, _EQUAL_DB = 0.4, 0.5
_WHALE_BANDS = {"blue and fin whales": (14, 35), "blue whales' overtones": (39, 50)}
_MOSTLY = 0.8


def resembles(frequencies_hz: Array, change_db: Array, band_hz: tuple[float, float], shift_db: float) -> str:
    """Name what a change resembles, or return "" if nothing fits. It moved ``band_hz`` by ``shift_db``."""
    known = np.isfinite(change_db) & (frequencies_hz >= min(_LOWEST_HZ, band_hz[0]))
    hz, change = frequencies_hz[known], change_db[known] * np.sign(shift_db)
    if len(hz) < _SMOOTH_BANDS:
        return ""
    padded = np.pad(change, _SMOOTH_BANDS // 2, "reflect")
    broad = np.median(sliding_window_view(padded, _SMOOTH_BANDS), axis=1)
    inside = (hz >= band_hz[0]) & (hz <= band_hz[1])
    narrow = inside.any() and broad[inside].mean() < abs(shift_db) / 2
    if narrow and (tone := _tone(hz[inside], (change - broad)[inside], rose=shift_db > 0)):
        return tone
    octaves = np.gradient(hz) / hz / np.log(2)
    if is_even(broad, octaves) and octaves.sum() >= 1.5:
        return GAIN
    return _hump(hz, np.maximum(broad, _lowest_of_three(change)), octaves, rose=shift_db > 0)


def is_even(change_db: Array, weights: Array) -> bool:
    low, middle, high = np.quantile(change_db, [0.05, 0.5, 0.95], weights=weights, method="inverted_cdf")
    return bool(low * high > 0 and high - low <= max(_EQUAL_SHARE * abs(middle), _EQUAL_DB))


def _lowest_of_three(change: Array) -> Array:
    """A peak three bands wide is kept, and a tone is not."""
    lowest: Array = sliding_window_view(np.pad(change, 1, "edge"), 3).min(axis=1)
    return lowest


def _tone(hz: Array, excess_db: Array, rose: bool) -> str:
    """A tone stands out in one band or two, where a whale's call takes three or more."""
    peak = int(excess_db.argmax())
    if excess_db[peak] < _TONE_DB or (excess_db[max(peak - 2, 0) : peak + 3] > excess_db[peak] / 2).sum() > 2:
        return ""
    mains = any(abs(hz[peak] - step * max(round(hz[peak] / step), 1)) < 0.6 for step in _MAINS_HZ)
    tone = f"a new tone at {hz[peak]:.0f} Hz" if rose else f"the end of a tone at {hz[peak]:.0f} Hz"
    return tone + (", as mains hum makes" if mains else "")


def _hump(hz: Array, change: Array, octaves: Array, rose: bool) -> str:
    """Judge a change by the frequencies at which it reaches half of its peak."""
    if change.max() <= _EQUAL_DB or change.min() < -change.max() / 2:
        return ""
    strong, more = change >= change.max() / 2, "more" if rose else "less"

    def share(low_hz: float, high_hz: float) -> float:
        return float(octaves[strong & (hz >= low_hz) & (hz <= high_hz)].sum() / octaves[strong].sum())

    span = f"{hz[strong][0]:.0f} to {hz[strong][-1]:.0f} Hz"
    whales = {name: share(*edges) for name, edges in _WHALE_BANDS.items()}
    if sum(whales.values()) >= _MOSTLY:
        return (
            f"{more} calling in a whale band, that of {max(whales, key=lambda name: whales[name])} ({span})"
        )
    if share(10, 300) >= _MOSTLY and share(30, 150) >= 0.4 and octaves[strong].sum() >= 1:
        return f"{more} noise in the shipping band ({span})"
    if share(150, np.inf) >= _MOSTLY and octaves[strong].sum() >= 1:
        return f"{more} noise from wind and waves ({span})"
    if share(0, 10) >= _MOSTLY and hz[-1] > 20:
        return f"{more} flow noise or strumming ({span})"
    return ""
