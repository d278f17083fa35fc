"""Settings of the chorus indices."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Section

_Hertz = Annotated[float, Meta(ge=1, le=500_000)]


class Chorus(Section, frozen=True):
    hz: tuple[_Hertz, _Hertz]
    """The lowest and the highest frequency of the song. Both are included."""
    beside_hz: tuple[_Hertz, _Hertz]
    """A frequency below the song and one above it, at which nothing sings."""

    def __post_init__(self) -> None:
        if not self.beside_hz[0] < self.hz[0] <= self.hz[1] < self.beside_hz[1]:
            raise ValueError("hz must rise, and lie between the two frequencies of beside_hz")


WHALES = {
    "fin": Chorus(hz=(20, 21), beside_hz=(12, 34)),
    "blue-pacific": Chorus(hz=(42, 43), beside_hz=(37, 50)),
    "blue-antarctic": Chorus(hz=(25, 28), beside_hz=(23, 30)),
}


class ChorusSettings(Section, frozen=True):
    bands: dict[str, Chorus] = {}
    """Further chorus indices, by name. `fin`, `blue-pacific` or `blue-antarctic` replaces that one."""
