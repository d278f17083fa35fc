"""What a heading such as ``TOL_63``, ``BB_20-24000`` or ``f20`` says about the levels under it."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from math import log10
from typing import Literal, NamedTuple

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import Band, band_around, band_name
from hydrowatch.tables.columns import UNITS, heading_key

Kind = Literal["density", "band-level", "octave-level"]
"""What levels are. A ``band-level`` that is named by its centre is that of a decidecade band."""

_NUMBER = r"\d+(?:[.,]\d+)?(?:e\+?\d+)?"
_HEADING = re.compile(
    r"(?P<prefix>tol|ol|bb|psd|spsdl|hmd|f|x|spl|band|)[ _.]*"
    rf"(?P<first>{_NUMBER})(?: ?(?P<first_unit>k?hz|k))?(?: ?(?P<mark>-|–|_|to) ?(?P<second>{_NUMBER}))?"
    r"[ _]?(?P<unit>k?hz|k)?[ _]*(?P<rest>[(\[]?db.*)?"
)
_SPECTRUM = ("psd", "hmd", "f")
_KIND_OF_PREFIX: dict[str, Kind] = {"tol": "band-level", "bb": "band-level", "ol": "octave-level"}
_KIND_OF_PREFIX |= dict.fromkeys((*_SPECTRUM, "spsdl"), "density")
_NOMINAL_ERROR = 0.25
"""A nominal centre such as 13 Hz lies within this many decidecades of the exact one."""


class Heading(NamedTuple):
    text: str
    prefix: str
    frequency_hz: float
    """A centre, or the lower edge if there is an upper one."""
    upper_hz: float | None
    kind: Kind | None


class Meaning(NamedTuple):
    """A file's headings, sorted into bands and the bins of a spectrum."""

    bands: dict[str, Band]
    band_levels: set[str]
    """Under these headings are levels in dB re 1 µPa. Under the others are densities."""
    bins_hz: dict[str, float]


def read_heading(text: str) -> Heading | None:
    """Return None unless the text names a frequency or a band."""
    match = _HEADING.fullmatch(unicodedata.normalize("NFKC", text).casefold().strip())
    if not match:
        return None
    prefix, first, second = match["prefix"], match["first"], match["second"]
    if prefix == "bb" and not second:  # R turns BB_20-24000 into BB_20.24000
        first, _, second = first.partition(".")
    elif match["mark"] == "_" and len(second) == 1 and prefix != "bb":  # TOL_31_5
        first, second = f"{first}.{second}", None
    shared_unit = "" if second and match["unit"] == "k" else match["unit"]  # BB_20-24k starts at 20 Hz
    first_unit = match["first_unit"] if match["second"] or not second else None
    frequency_hz = _hertz(first, first_unit or shared_unit)
    upper_hz = _hertz(second, match["unit" if match["second"] else "first_unit"]) if second else None
    if (upper_hz is not None and not 0 < frequency_hz < upper_hz) or (prefix == "bb" and not upper_hz):
        return None
    kind = _KIND_OF_PREFIX.get(prefix)
    stated = kind_of_unit(match["rest"] or "")
    return Heading(text, prefix, frequency_hz, upper_hz, stated if stated == "density" else kind or stated)


def kind_of_unit(text: str) -> Kind | None:
    """Tell a density's unit from a band level's. A bare ``dB`` could be either."""
    fits = [unit for unit in ("density", "db") if re.fullmatch(UNITS[unit], heading_key(text))]
    return "density" if fits == ["density"] else "band-level" if fits == ["db"] else None


def interpret(headings: Iterable[Heading], given: Kind | None, stated: Kind | None = None) -> Meaning:
    """Settle what each heading holds. ``given`` is the user's word, and ``stated`` a long table's."""
    certain = given or (stated if stated == "density" else None)  # TOL_63 may only name the band
    found = [heading._replace(kind=certain or heading.kind or stated) for heading in headings]
    clear = [heading for heading in found if heading.kind]
    if not clear:
        raise InputError(
            f"the levels of {found[0].text!r} could be band levels (dB re 1 µPa) or densities "
            "(dB re 1 µPa²/Hz): add --kind band-level, --kind octave-level or --kind density"
        )
    bare = [h for h in clear if h.upper_hz is None and h.prefix not in ("tol", "ol", *_SPECTRUM)]
    if not given and any(h.kind != "density" for h in bare) and _an_octave_apart(bare):
        raise InputError(
            "the bands are an octave apart, so they could be octaves or decidecades: "
            "add --kind octave-level or --kind band-level"
        )
    decidecades = all(_is_nominal(heading.frequency_hz) for heading in bare)
    meaning = Meaning({}, {heading.text for heading in clear if heading.kind != "density"}, {})
    for text, prefix, frequency_hz, upper_hz, kind in clear:
        if upper_hz:
            meaning.bands[text] = Band(band_name(frequency_hz, upper_hz), frequency_hz, upper_hz)
        elif kind == "density" and prefix not in ("tol", "ol") and (prefix in _SPECTRUM or not decidecades):
            meaning.bins_hz[text] = frequency_hz
        elif _is_nominal(frequency_hz):
            octave = prefix == "ol" or (kind == "octave-level" and prefix != "tol")
            meaning.bands[text] = band_around(frequency_hz, 3 if octave else 1)
        else:
            raise InputError(f"{text!r} is no standard centre of a band: name its edges, as in BB_10-40")
    return meaning


def _hertz(number: str, unit: str | None) -> float:
    scale = 1000 if unit in ("k", "khz") else 1
    return scale * float(
        number.replace(",", "" if re.fullmatch(r"\d+,\d{3}", number) and scale == 1 else ".")
    )


def _is_nominal(frequency_hz: float) -> bool:
    return 0 < frequency_hz < 1e7 and abs((10 * log10(frequency_hz) + 0.5) % 1 - 0.5) < _NOMINAL_ERROR


def _an_octave_apart(headings: list[Heading]) -> bool:
    centres_hz = sorted(heading.frequency_hz for heading in headings)
    return len(centres_hz) > 2 and all(1.9 * low < high < 2.1 * low for low, high in pairwise(centres_hz))
