"""Localized calls and their density."""

from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds
from hydrowatch.core.times import HOUR

Metres = Annotated[float, Meta(ge=-1e8, le=1e8)]
Level = Annotated[float, Meta(ge=-100, le=400)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Status = Literal["ok", "unreviewed", "poor-fit", "near-range", "masked", "silent", "no-effort", "withdrawn"]

DEFAULT_SITE = "default"
"""The site of calls and sensors whose table names none."""


class LocalizedCall(Message, kw_only=True):
    """A call with its position, as ``x_m`` and ``y_m`` or as ``lat`` and ``lon``, like its site's sensors."""

    topic = "calls.localized"
    key_field = "site"
    table = "calls"
    identity = ("site", "time_ns", "id")
    time_field, page_ns = "time_ns", HOUR

    site: Name
    time_ns: Nanoseconds
    id: Name
    """Tells apart the calls of one site and time."""
    x_m: Metres | None = None
    y_m: Metres | None = None
    lat: Annotated[float, Meta(ge=-90, le=90)] | None = None
    lon: Annotated[float, Meta(ge=-180, le=360)] | None = None
    source_level_db: Level | None = None
    """In dB re 1 µPa at 1 m. If null, it follows from the received level and the range."""
    received_level_db: Level | None = None
    """At the nearest working sensor, in dB re 1 µPa."""
    noise_level_db: Level | None = None
    """Just before the call and in its band. Null if no steady sample could be had."""
    low_hz: Amount | None = None
    high_hz: Amount | None = None
    duration_s: Amount | None = None
    csel_db: Level | None = None
    """Cumulative airgun exposure over the 10 minutes around the call, in dB re 1 µPa²s. Null without any."""
    uncertainty_m: Amount | None = None
    """The standard error of the position."""
    discrepancy_db: Amount | None = None
    """The most by which another sensor's source level differs from the nearest one's."""
    sensors: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    """How many sensors the position rests on."""
    call_type: str | None = None
    """That of its detection on the nearest sensor."""
    confirmed: bool | None = None
    """True if an analyst has judged one of its detections to be a call, and false if it may be a false fix.
    Null is for a call from elsewhere, which is taken as true."""
    block_ns: Nanoseconds | None = None
    """The start of the block of detections that it was located in. Null if it came from elsewhere."""
    retracted: bool = False
    """True withdraws an earlier message with the same identity."""


class CallBearing(Message, kw_only=True):
    """The direction of a call from a triplet of hydrophones, which cannot tell its range."""

    topic = "calls.bearings"
    key_field = "site"
    table = "bearings"
    identity = ("site", "time_ns", "id")
    time_field, page_ns = "time_ns", HOUR

    site: Name
    time_ns: Nanoseconds
    """When the call reached its first hydrophone."""
    id: Name
    bearing_deg: Annotated[float, Meta(ge=0, le=360)]
    """From the middle of the triplet to the call, clockwise from true north."""
    bearing_error_deg: Amount
    """The standard error of the bearing."""
    received_level_db: Level | None = None
    noise_level_db: Level | None = None
    low_hz: Amount | None = None
    high_hz: Amount | None = None
    duration_s: Amount | None = None
    block_ns: Nanoseconds | None = None
    """The start of the block of detections that it was located in. Null if it came from elsewhere."""
    retracted: bool = False
    """True withdraws an earlier message with the same identity."""


class SlnrShare(Struct):
    """What the calls of one bin of source-level-to-noise ratio add to a window's density."""

    slnr_db: float
    """The bin's lower edge."""
    calls: int
    pa: float
    density: float


class CallDensity(Message, kw_only=True):
    """One site's calls in one window. Densities are in calls/km²/min."""

    topic = "calls.density"
    key_field = "site"
    table = "density"
    identity = ("site", "call_type", "window_start_ns")
    time_field = "window_start_ns"

    site: Name
    call_type: str = ""
    """Empty for calls that have no type, and where the types are pooled."""
    window_start_ns: Nanoseconds
    window_end_ns: Nanoseconds
    calls: int = 0
    """Those that pass the selection rules and are not under the SLNR floor."""
    measured_density: float | None = None
    """Without any correction."""
    density: float | None = None
    """Corrected for masking, or the near-range estimate where the status says so."""
    lower: float | None = None
    upper: float | None = None
    """The 95% interval. A masked or silent window has only its lower end."""
    status: Status
    """``withdrawn`` marks a window that is no longer reported, and that readers must skip."""
    effort_minutes: float = 0
    """The time in which enough sensors worked and could hear."""
    near_calls: int = 0
    near_density: float | None = None
    under_floor: int = 0
    unrated: int = 0
    """Of ``calls``, those without a known SLNR. They get their window's mean correction."""
    out_of_range: int = 0
    out_of_band: int = 0
    note: str = ""
    """Why the status is not ``ok``."""
    by_slnr: list[SlnrShare] = []

    def withdrawn(self) -> Self:
        start_ns, end_ns = self.window_start_ns, self.window_end_ns
        return type(self)(
            site=self.site,
            call_type=self.call_type,
            window_start_ns=start_ns,
            window_end_ns=end_ns,
            status="withdrawn",
        )


class DensityMap(Deletable, kw_only=True):
    """Where a site's calls were made in one period of whole days, corrected for those missed."""

    topic = "calls.maps"
    key_field = "site"
    table = "density_maps"
    identity = ("site", "call_type", "start_ns")
    time_field = "start_ns"

    site: Name
    call_type: str = ""
    start_ns: Nanoseconds
    end_ns: Nanoseconds
    calls_per_km2: float
    """The calls made in the period's time of effort, as a mean over the study area."""
    x_m: list[float]
    y_m: list[float]
    """The grid's columns and rows, in the sensors' frame or else east and north of their middle."""
    relative: bytes
    """The density as a multiple of its mean: little-endian 16-bit floats, row by row, and NaN outside."""
    sensors: list[tuple[float, float]]
