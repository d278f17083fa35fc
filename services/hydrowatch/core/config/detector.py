"""Settings of the detector and the locator."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section
from hydrowatch.core.names import channel_name

Duration = Annotated[float, Meta(gt=0, le=35)]


class CallType(NamedTuple):
    """What the detector looks for, and the spectrogram that shows it best."""

    low_hz: float
    high_hz: float
    min_duration_s: float
    max_duration_s: float
    max_bandwidth_hz: float
    frame_s: float
    """The length of a spectrogram frame. Frames overlap by half."""
    smoothing: tuple[int, int]
    """The frames and frequency bins that are averaged before thresholding. Both are odd."""
    threshold_db: float = 8.0


PRESETS = {
    "bowhead": CallType(20, 170, 0.3, 5, 120, frame_s=0.256, smoothing=(3, 3)),
    "fin": CallType(13, 35, 0.3, 3, 18, frame_s=0.512, smoothing=(3, 3)),
    "blue": CallType(10, 100, 8, 30, 12, frame_s=2.048, smoothing=(5, 3)),
}


class SiteSettings(Section, frozen=True):
    sensors: dict[str, tuple[str, ...]]
    """Each sensor's channels, by its name in the sensors table: pressure alone, or pressure and then
    two horizontal channels of particle velocity."""
    preset: Literal["bowhead", "fin", "blue"] = "bowhead"
    """The kind of call. The settings below override its values."""
    low_hz: Positive | None = None
    """Calls must lie above this frequency: 20 Hz for bowhead, 13 for fin, 10 for blue."""
    high_hz: Positive | None = None
    """Calls must lie below this frequency: 170 Hz for bowhead, 35 for fin, 100 for blue."""
    threshold_db: Annotated[float, Meta(ge=4, le=60)] | None = None
    """How far a call must stand over the noise in its own band and duration: 8 dB."""
    min_duration_s: Duration | None = None
    """The shortest call: 0.3 s for bowhead and fin, 8 for blue."""
    max_duration_s: Duration | None = None
    """The longest call: 5 s for bowhead, 3 for fin, 30 for blue."""
    max_bandwidth_hz: Positive | None = None
    """The widest call: 120 Hz for bowhead, 18 for fin, 12 for blue."""

    def __post_init__(self) -> None:
        for sensor, channels in self.sensors.items():
            if len(channels) not in (1, 3) or len(set(map(channel_name, channels))) < len(channels):
                raise ValueError(f"sensor {sensor} needs one channel, or pressure and two of velocity")
            if wrong := [channel for channel in channels if channel.count(".") != 3]:
                raise ValueError(f"sensor {sensor}: write the channel {wrong[0]!r} as NET.STA.LOC.CHA")
        kind = self.call_type
        if kind.low_hz >= kind.high_hz or kind.min_duration_s >= kind.max_duration_s:
            raise ValueError("low_hz must be under high_hz, and min_duration_s under max_duration_s")

    @property
    def call_type(self) -> CallType:
        given = {name: getattr(self, name, None) for name in CallType._fields}
        return PRESETS[self.preset]._replace(**{k: v for k, v in given.items() if v is not None})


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
