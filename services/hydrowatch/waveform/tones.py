"""Finds the steady tones of a minute, such as those of a pump or of mains hum.

A tone is a narrow peak of the spectrum. Whale song and chorus make such peaks too, but song comes and goes
within the minute and a chorus flickers like noise, while a machine's amplitude stays the same.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.compiled import inner, kernel
from hydrowatch.core.spectra import WHOLE_HZ_BANDS

Floats = NDArray[np.float64]
Tones = NDArray[np.void]

TONE = np.dtype([("hz", "<f4"), ("level_db", "<f4"), ("snr_db", "<f4")])
"""``level_db`` is in dB re 1 µPa. ``snr_db`` is that level over the background in one spectral band."""
FAINTEST_DB = 6.0

_MOST = 20
_BINS = 120
"""The amplitude is followed in this many bins of the minute's FFT, which span 2 Hz."""
_TAPER = np.sin(np.pi * (np.arange(_BINS) + 0.5) / _BINS).astype(np.complex64)
_MOST_KURTOSIS = 1.5
"""The mean squared power over the squared mean power is 1 for a sine, 2 for noise, and more for song."""


def find_tones(
    densities: Floats, edges_hz: Floats, spectra: NDArray[Any], seconds: float
) -> tuple[NDArray[np.int64], Tones]:
    """Return each tone's row, and the tone.

    ``densities`` are (rows, bands) in µPa²/Hz, and ``spectra`` the (rows, bins) of FFTs over ``seconds``.
    Those end at 434 Hz, so every higher peak counts as steady.
    """
    peaks = _peaks(densities, edges_hz, spectra, seconds)
    if len(low := (peaks[:, 1] <= WHOLE_HZ_BANDS).nonzero()[0]):
        firsts = np.minimum(
            np.rint(peaks[low, 1] * seconds).astype(int) - _BINS // 2, spectra.shape[1] - _BINS
        )
        bins = sliding_window_view(spectra, _BINS, 1)[peaks[low, 0].astype(int), firsts]
        power = np.square(np.abs(fft.ifft(bins * _TAPER)), dtype=np.float64)
        unsteady = _BINS * (power**2).sum(axis=1) > _MOST_KURTOSIS * power.sum(axis=1) ** 2
        peaks = np.delete(peaks, low[unsteady], axis=0)
    if len(peaks) > _MOST:
        peaks = peaks[np.lexsort((-peaks[:, 3], peaks[:, 0]))]
        peaks = peaks[np.arange(len(peaks)) - peaks[:, 0].searchsorted(peaks[:, 0]) < _MOST]
    return peaks[:, 0].astype(np.int64), peaks[:, 1:].round(2).astype("<f4").view(TONE)[:, 0]


@kernel
def _peaks(densities: Floats, edges_hz: Floats, spectra: NDArray[Any], seconds: float) -> Floats:
    """Return rows of (row, frequency, level, snr). The background is that of the louder side."""
    found, count = np.empty((densities.size // 2, 4)), 0
    last = densities.shape[1] - 1
    for row in range(len(densities)):
        level = densities[row]
        for band in range(3, last):
            if level[band - 1] < level[band] >= level[band + 1]:
                above = min(level[min(band + 2, last)], level[min(band + 3, last)])
                floor = max(min(level[band - 3], level[band - 2]), above)
                excess = level[band - 1] + level[band] + level[band + 1] - 3 * floor
                if not excess >= 10 ** (FAINTEST_DB / 10) * floor > 0:
                    continue
                hz = (edges_hz[band] + edges_hz[band + 1]) / 2
                if hz <= WHOLE_HZ_BANDS:
                    hz = _line(spectra[row], round(hz * seconds)) / seconds
                if hz:
                    found[count, 0], found[count, 1] = row, hz
                    found[count, 2] = 10 * np.log10(excess * (edges_hz[band + 1] - edges_hz[band]))
                    found[count, 3] = 10 * np.log10(excess / floor)
                    count += 1
    return found[:count]


@inner
def _line(spectrum: NDArray[Any], middle: int) -> int:
    """Return the strongest of the bins around this one if its neighbourhood has most of their power, or 0."""
    first, total, strongest = middle - _BINS // 2, 0.0, 0
    power = np.zeros(_BINS)
    for i in range(min(_BINS, len(spectrum) - first)):
        power[i] = spectrum[first + i].real ** 2 + spectrum[first + i].imag ** 2
        total, strongest = total + power[i], i if power[i] > power[strongest] else strongest
    return first + strongest if 2 * power[max(strongest - 6, 0) : strongest + 7].sum() >= total else 0
