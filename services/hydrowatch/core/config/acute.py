"""Settings of the acute service."""

from typing import Annotated, Literal

from msgspec import Meta

from hydrowatch.core.config.base import Section
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import read_band

_ThresholdDb = Annotated[float, Meta(gt=0, le=200)]
_MinuteCount = Annotated[int, Meta(ge=1, le=10_080)]


class Limit(Section, frozen=True):
    band: str | float
    """Its edges in hertz, such as ``"10-100"``, or a decidecade's centre, such as 63."""
    over_db: Annotated[float, Meta(ge=-100, le=300)]
    """The limit, in the unit of ``quantity``."""
    minutes: _MinuteCount = 1
    """The level must be over the limit for this many minutes in a row."""
    quantity: Literal["band-level", "density"] = "band-level"
    """A band level is in dB re 1 µPa, and a density in dB re 1 µPa²/Hz."""
    where: tuple[str, ...] = ("*",)
    """Patterns of the channels or sites to which it applies."""

    def __post_init__(self) -> None:
        try:
            if read_band(str(self.band)).low_hz < 1:
                raise ValueError("no level is measured below 1 Hz")
        except InputError as error:
            raise ValueError(str(error)) from None


class AcuteSettings(Section, frozen=True):
    loud_db: _ThresholdDb = 6.0
    """To be ``loud``, a band must be this far above its usual range, and twice as far above its median."""
    loud_minutes: _MinuteCount = 60
    """People are told of a ``loud`` event once it has lasted this long."""
    tone_db: _ThresholdDb = 10.0
    """A ``tone`` must stand this far above the background. Tones under 6 dB are not measured."""
    gain_db: _ThresholdDb = 0.6
    """The smallest step of one hydrophone against the others of its site that raises ``gain``."""
    limits: dict[str, Limit] = {}
    """The operator's own rules, by name."""
