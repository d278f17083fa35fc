"""Settings of the detector and the locator."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from hydrowatch.core.config.base import Positive, Section
from hydrowatch.core.config.presets import PRESETS, CallType, Duration, Preset, Threshold
from hydrowatch.core.names import channel_name

NoiseLevel = Annotated[float, Meta(ge=0, le=200)]

_NARROWER = dict.fromkeys(("low_hz", "min_duration_s", "threshold_db"), max) | dict.fromkeys(
    ("high_hz", "max_duration_s", "max_bandwidth_hz"), min
)
"""For each limit that a site can set, this picks the stricter of two values."""


class SiteSettings(Section, frozen=True):
    sensors: dict[str, tuple[str, ...]]
    """Each sensor's channels, by its name in the sensors table: pressure alone, or pressure and then
    two horizontal channels of particle velocity."""
    preset: Literal["bowhead", "fin", "blue", "right"] | None = None
    """The species: `bowhead`, `fin`, `blue` or `right`. It is `bowhead` by default, unless the site
    has `types`. The limits below replace those of the first call type, and narrow the others."""
    types: tuple[CallType, ...] = ()
    """Call types of your own. They come before the preset's, and replace any of the same name."""
    call_types: tuple[str, ...] = ()
    """The call types to look for, such as `20-hz`. All by default."""
    low_hz: Positive | None = None
    """Calls must lie above this frequency."""
    high_hz: Positive | None = None
    """Calls must lie below this frequency."""
    threshold_db: Threshold | None = None
    """How far a call must stand over the noise in its own band and duration: 8 dB for most types."""
    min_duration_s: Duration | None = None
    """The shortest call."""
    max_duration_s: Duration | None = None
    """The longest call."""
    max_bandwidth_hz: Positive | None = None
    """The widest call."""
    reference_noise_db: NoiseLevel | dict[str, NoiseLevel] | None = None
    """The noise level to which the first call type's rates are corrected, or a table of one for each type.
    Each sensor's median by default."""

    def __post_init__(self) -> None:
        for sensor, channels in self.sensors.items():
            if len(channels) not in (1, 3) or len(set(map(channel_name, channels))) < len(channels):
                raise ValueError(f"sensor {sensor} needs one channel, or pressure and two of velocity")
            if wrong := [channel for channel in channels if channel.count(".") != 3]:
                raise ValueError(f"sensor {sensor}: write the channel {wrong[0]!r} as NET.STA.LOC.CHA")
        names = [kind.name for kind in self._known]
        named = (
            *self.call_types,
            *(self.reference_noise_db if isinstance(self.reference_noise_db, dict) else ()),
        )
        if unknown := [name for name in named if name.lower() not in names]:
            known = ", ".join(dict.fromkeys(names))
            raise ValueError(f"the site has no call type {unknown[0]!r}, only {known}")
        for kind in self.types:
            if any(max(line.hz) < kind.low_hz or min(line.hz) > kind.high_hz for line in kind.contours):
                raise ValueError(f"a contour of {kind.name} lies outside low_hz to high_hz")
        if not all(kind.can_fit for kind in (self.sought[0], *self.types)):
            raise ValueError("low_hz must be under high_hz, and min_duration_s under max_duration_s")

    @property
    def sought(self) -> Preset:
        """Return the call types to look for, under this site's limits."""
        chosen = [name.lower() for name in self.call_types]
        main, *others = (kind for kind in self._known if not chosen or kind.name in chosen)
        given = {name: value for name in _NARROWER if (value := getattr(self, name)) is not None}
        kinds = [replace(main, **given)]
        for kind in others:
            limits = {name: _NARROWER[name](value, getattr(kind, name)) for name, value in given.items()}
            if self.threshold_db is not None:
                limits["threshold_db"] = kind.threshold_db + self.threshold_db - main.threshold_db
            kinds.append(replace(kind, **limits))
        return (kinds[0], *(kind for kind in kinds[1:] if kind.can_fit))

    def reference_db(self, call_type: str) -> float | None:
        """Return the noise level to which this type's rates are corrected, if one is set."""
        if isinstance(self.reference_noise_db, dict):
            return {name.lower(): level for name, level in self.reference_noise_db.items()}.get(call_type)
        return self.reference_noise_db if call_type in ("", self.sought[0].name) else None

    @property
    def _known(self) -> Preset:
        preset = PRESETS[self.preset or "bowhead"] if self.preset or not self.types else ()
        own = {kind.name for kind in self.types}
        return (*self.types, *(kind for kind in preset if kind.name not in own))


class DetectorSettings(Section, frozen=True):
    sites: dict[str, SiteSettings] = {}
    """The sites at which calls are detected and located, by name. None by default."""
    wait_s: Positive = 180.0
    """A block with data missing is analysed once nothing has come for it for this long."""
    keep_days: Positive = 90.0
    """How long a live detector and locator keep what they would need to take in late data."""

    def __post_init__(self) -> None:
        for name, site in self.sites.items():
            if not name or "/" in name or any(not 0 < len(name + sensor) < 150 for sensor in site.sensors):
                raise ValueError(f"site {name!r}: names must be short, and a site's may not contain /")

    @property
    def channels(self) -> dict[str, list[str]]:
        """For each channel in use, the sensors that it belongs to, as ``site/sensor``."""
        users: dict[str, list[str]] = {}
        for name, site in self.sites.items():
            for sensor, channels in site.sensors.items():
                for channel in channels:
                    users.setdefault(channel_name(channel), []).append(f"{name}/{sensor}")
        return users


class LocatorSettings(Section, frozen=True):
    sound_speed_m_s: Annotated[float, Meta(ge=1000, le=2000)] = 1470.0
    """The speed at which calls cross the array."""
    bearing_error_deg: Annotated[float, Meta(ge=0.1, le=20)] = 3.0
    """The standard error of a strong call's bearing. One that is off by 4.7 times this is ignored."""
    timing_error_s: Annotated[float, Meta(ge=1e-4, le=10)] = 0.05
    """The standard error that clocks and sound paths add to an arrival time."""
    call_depth_m: Annotated[float, Meta(ge=0, le=11_000)] = 20.0
    """The depth at which whales call. It counts where the sensors table gives depths."""
    max_range_m: Annotated[float, Meta(ge=100, le=1e6)] = 100_000.0
    """A position further than this from the nearest sensor that heard the call is no fix."""
    wait_s: Positive = 600.0
    """Calls are located without a silent sensor once nothing has come for their block for this long."""
