"""The one spelling of channel and band names."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from math import inf, log10
from typing import NamedTuple
from unicodedata import category, normalize

from hydrowatch.core.errors import InputError

_BAND = re.compile(r"(\d+(?:\.\d+)?)\s*(?:-|–|to)\s*(\d+(?:\.\d+)?)\s*(?:hz)?", re.IGNORECASE)
_CENTRE = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*(k?)(?:hz)?", re.IGNORECASE)
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Fillers and variation selectors, which show nothing although Unicode does not class them as format."""


class Band(NamedTuple):
    name: str
    low_hz: float
    high_hz: float


def visible(text: str) -> str:
    """Spell alike what looks alike: drop characters without width, and use plain spaces and whole letters."""
    if text.isascii() and text.isprintable():
        return text.strip()
    kept = (c for c in re.sub(r"\s", " ", _BLANK.sub("", text)) if category(c) not in ("Cf", "Cc"))
    return normalize("NFC", "".join(kept)).strip()


def channel_name(text: str) -> str:
    """``NET.STA.LOC.CHA`` in capitals, with ``--`` or blanks for a location read as none."""
    text = visible(text)
    codes = [code.strip() for code in text.split(".")]
    if len(codes) != 4:
        return text
    return ".".join("" if code == "--" else code.upper() for code in codes)


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Tell whether a channel or site fits one of these patterns, with ``*`` and ``?``, in any letter case."""
    return any(fnmatchcase(name.upper(), channel_name(pattern).upper()) for pattern in patterns)


def read_band(text: str) -> Band:
    """Read a band by its edges, as ``10-40``, or a decidecade by its nominal centre, as ``63``."""
    if not (centre := _CENTRE.fullmatch(text.strip())) or not float(centre[1]):
        return Band(band_name(*_edges(text)), *_edges(text))
    hz = float(centre[1]) * (1000 if centre[2] else 1)
    if abs(10 * log10(hz) - round(10 * log10(hz))) > 0.17:
        raise InputError(
            f"{text!r} is not a band, as no decidecade has that centre: write one such as 50, 63 or 80, "
            "or both edges in hertz, as 10-40"
        )
    return band_around(hz)


def band_edges(text: str) -> tuple[float, float]:
    """Return the lower and upper edge in hertz, as the band's name gives them."""
    return _edges(text if _BAND.fullmatch(text) else read_band(text).name)


def _edges(text: str) -> tuple[float, float]:
    match = _BAND.fullmatch(text.strip())
    if not match or not 0 < float(match[1]) < float(match[2]):
        raise InputError(
            f"{text!r} is not a band: write its edges in hertz, lower first, as 10-40, "
            "or a decidecade's centre, as 63"
        )
    return float(match[1]), float(match[2])


@lru_cache(maxsize=1000)
def band_order(band: str) -> tuple[float, float, str]:
    """Sort bands from low to high, with a wide band after those within it. Other names come last."""
    try:
        low, high = band_edges(band)
    except InputError:
        return inf, inf, band
    return high, -low, band


def band_name(low_hz: float, high_hz: float) -> str:
    return f"{low_hz:g}-{high_hz:g}"


def band_around(nominal_hz: float, decidecades: int = 1) -> Band:
    """Return the decidecade band of IEC 61260-1 (base ten) with this nominal centre. Three make an octave."""
    index = round(10 * log10(nominal_hz))
    low_hz, high_hz = 10 ** ((index - decidecades / 2) / 10), 10 ** ((index + decidecades / 2) / 10)
    return Band(band_name(float(f"{low_hz:.3g}"), float(f"{high_hz:.3g}")), low_hz, high_hz)
