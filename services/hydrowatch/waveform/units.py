"""Input units of responses. ObsPy scales no pressure unit, so Pa, hPa and mbar would evaluate alike."""

from typing import Literal

Quantity = Literal["pressure", "velocity"]

_PREFIXES = {
    1e-9: ("n", "nano"),
    1e-6: ("u", "µ", "μ", "micro"),
    1e-3: ("m", "milli"),
    1e-2: ("c", "centi"),
    1e-1: ("d", "deci"),
    1.0: ("",),
    1e2: ("h", "hecto"),
    1e3: ("k", "kilo"),
    1e6: ("mega",),
}
# Each in µPa, or in m/s.
_BASES: list[tuple[Quantity, float, tuple[str, ...]]] = [
    ("pressure", 1e6, ("pa", "pascal", "pascals", "n/m**2", "n/m^2", "n/m2")),
    ("pressure", 1e11, ("bar", "bars")),
    ("pressure", 6894.757293e6, ("psi",)),
    ("pressure", 101_325e6, ("atm",)),
    ("velocity", 1.0, ("m/s", "m/sec")),
]
_UNITS = {
    prefix + name: (quantity, scale * size)
    for scale, prefixes in _PREFIXES.items()
    for prefix in prefixes
    for quantity, size, names in _BASES
    for name in names
}


def parse_unit(text: str | None) -> tuple[Quantity, float] | None:
    """Return what a unit measures and its size in µPa or m/s. ``MPA`` may be milli or mega, so is unknown."""
    text = "".join((text or "").split())
    if text == "MPA":
        return None
    return _UNITS.get("megapa" if text == "MPa" else text.lower())
