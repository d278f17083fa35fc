"""The bands in which a spectrum is kept, and the bytes that hold it.

Hybrid millidecade bands (Martin et al. 2021) are 1 Hz wide and centred on whole hertz up to 434 Hz. Above
that, there are a thousand to a decade. Every spectrum starts at 1 Hz, so band ``i`` is the same in all.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hydrowatch.core.config.levels import LOWEST_HZ
from hydrowatch.core.names import band_around

Floats = NDArray[np.float64]
Spectra = NDArray[np.float32]
"""An array of (minutes, bands) in dB re 1 µPa²/Hz, with NaN where there is no level."""

DECIDECADES = {band.name: band for band in (band_around(10 ** (index / 10)) for index in range(10, 56))}
"""From 10 Hz up, by name. A lower one would be too narrow for a spectrum's 1 Hz bands."""
WHOLE_HZ_BANDS = 434
LOW_DECIDECADES = list(DECIDECADES.values())[:17]
"""Those from 10 to 400 Hz, whose edges cut 1 Hz bands. Higher ones are made of whole millidecades."""
_FIRST_MILLIDECADE = 2639
"""The upper edge of the band after those is 10 to the power of this many thousandths."""
_NO_LEVEL = -32768
_MILLIDECADES = b"\x01"
"""This last byte tells a spectrum that goes on in millidecades from one that is in 1 Hz bands throughout."""


def band_edges_hz(count: int) -> Floats:
    """Return the ``count + 1`` edges of the first ``count`` bands."""
    whole = (np.arange(min(count, WHOLE_HZ_BANDS) + 1) + 0.5).clip(LOWEST_HZ)
    return np.append(whole, 10 ** ((_FIRST_MILLIDECADE + np.arange(count - WHOLE_HZ_BANDS)) / 1000))


def band_centres_hz(count: int) -> Floats:
    edges = band_edges_hz(count)
    return np.where(edges[:-1] < WHOLE_HZ_BANDS, edges[1:] - 0.5, np.sqrt(edges[:-1] * edges[1:]))


def bands_up_to(top_hz: float) -> int:
    """Count the bands that end no more than half a hertz above a frequency."""
    if top_hz + 0.5 < 10 ** (_FIRST_MILLIDECADE / 1000):
        return min(int(top_hz), WHOLE_HZ_BANDS)
    return WHOLE_HZ_BANDS + int(1000 * np.log10(top_hz + 0.5)) - _FIRST_MILLIDECADE + 1


def pack(levels_db: ArrayLike) -> bytes:
    """Pack one spectrum, which may hold NaN, to the nearest 0.01 dB."""
    return pack_each(np.asarray(levels_db)[None])[0]


def pack_each(spectra: NDArray[np.floating]) -> list[bytes]:
    steps = np.where(np.isnan(spectra), _NO_LEVEL, np.rint(spectra * 100)).astype("<i2")
    ending = _MILLIDECADES * (spectra.shape[1] > WHOLE_HZ_BANDS)
    return [row.tobytes() + ending for row in steps]


def unpack(packed: Sequence[bytes]) -> Spectra:
    """Unpack spectra side by side, with NaN past the end of shorter ones.

    Those that were stored in 1 Hz bands throughout are regrouped, so all come in hybrid millidecade bands.
    """
    sizes = np.fromiter(map(len, packed), np.int64, len(packed))
    kinds = np.unique(sizes).tolist()
    spectra = np.full((len(packed), max(map(band_count, kinds), default=0)), np.nan, np.float32)
    for size in kinds:
        (rows,) = (sizes == size).nonzero()
        joined = b"".join([packed[row][: size // 2 * 2] for row in rows.tolist()])
        steps = np.frombuffer(joined, "<i2").reshape(len(rows), size // 2)
        levels = np.where(steps == _NO_LEVEL, np.float32("nan"), steps / np.float32(100))
        if size % 2 == 0 and size // 2 > WHOLE_HZ_BANDS:
            wider_hz = band_edges_hz(band_count(size))[WHOLE_HZ_BANDS:]
            wider = regroup(levels, np.arange(size // 2 + 1) + 0.5, wider_hz)
            levels = np.hstack([levels[:, :WHOLE_HZ_BANDS], wider])
        spectra[rows, : levels.shape[1]] = levels
    return spectra


def band_count(size: int) -> int:
    """Tell how many bands a packed spectrum of this many bytes unpacks to."""
    return size // 2 if size % 2 else bands_up_to(size // 2)


def regroup(spectra: Spectra, edges_hz: Floats, new_edges_hz: Floats) -> Spectra:
    """Average power into other bands, which lie within the old. A band that an edge cuts is shared out."""
    if len(new_edges_hz) < 2:
        return spectra[:, :0]
    cuts = np.union1d(new_edges_hz, edges_hz[(edges_hz > new_edges_hz[0]) & (edges_hz < new_edges_hz[-1])])
    sources = edges_hz.searchsorted(cuts[:-1], "right") - 1
    pieces = np.exp(spectra[:, sources] * np.float32(np.log(10) / 10)) * np.diff(cuts).astype(np.float32)
    power = np.add.reduceat(pieces, cuts.searchsorted(new_edges_hz[:-1]), axis=1) / np.diff(new_edges_hz)
    levels: Spectra = 10 * np.log10(power, dtype=np.float32)
    return levels


def decidecades(spectra: Spectra, exact: Sequence[bytes | None]) -> Floats:
    """Return (minutes, all ``DECIDECADES``) of mean density, with NaN past a spectrum's end.

    ``exact`` has each minute's low decidecades as they were measured. Where it lacks them, they too come from
    the spectrum.
    """
    edges_hz, measured = band_edges_hz(spectra.shape[1]), unpack([own or b"" for own in exact])
    wanted_hz = np.array([LOW_DECIDECADES[0].low_hz, *(band.high_hz for band in DECIDECADES.values())])
    derived = regroup(spectra, edges_hz, wanted_hz[wanted_hz <= edges_hz[-1]])
    levels = np.full((len(spectra), len(DECIDECADES)), np.nan)
    levels[:, : derived.shape[1]] = derived
    np.copyto(levels[:, : measured.shape[1]], measured, where=~np.isnan(measured))
    return levels
