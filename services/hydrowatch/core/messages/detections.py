"""What the detector reads and finds, and the airgun exposure that follows from it."""

from typing import Annotated, Self

from msgspec import Meta, Struct

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds, RawMessage
from hydrowatch.core.messages.calls import Level
from hydrowatch.core.times import HOUR, MINUTE

BLOCK = 5 * MINUTE
"""Calls are detected and located in blocks of this length, counted from 1970."""
CLEAR_MARGIN_DB = 2.0
"""A call with this margin is clear. The detector misses some fainter ones, but hardly any of these."""
MOST_CALLS = 2000
"""A block holds no more calls of one sensor than this."""
NOISE_STEP_DB = 0.2
LEAST_SHARE, LEAST_CLEAR_CALLS = 0.02, 100
"""A call rate is `masked` under this share of the reference's calls, and has `few-calls` under so many."""

Seconds = Annotated[float, Meta(gt=0, le=600)]
Hertz = Annotated[float, Meta(ge=0, le=1e6)]


class SensorPacket(RawMessage, kw_only=True):
    """A packet under the key of its sensor, so that all channels of a sensor meet in one place."""

    topic = "seed.sensors"
    key_field = "sensor"

    sensor: str
    """As ``site/sensor``."""


class Snippet(Struct):
    """A call's waveform within its band, kept to measure arrival-time differences."""

    start_ns: Nanoseconds
    length_s: Seconds
    first_bin: Annotated[int, Meta(ge=0, le=10**6)]
    spectrum: bytes
    """Fourier coefficients from ``first_bin / length_s`` hertz up: pairs of int8, to any scale."""


class Detection(Struct, kw_only=True):
    """A call on one sensor. Its duration and its band each hold 90% of its energy.

    An imported call has what its table gave: levels may be null, and a band that is unknown is 0 to 0 Hz.
    """

    time_ns: Nanoseconds
    duration_s: Seconds
    low_hz: Hertz
    high_hz: Hertz
    rms_db: Level | None = None
    """In dB re 1 µPa. The background is taken out of this level and the next."""
    sel_db: Level | None = None
    """In dB re 1 µPa²s."""
    psd_db: Level | None = None
    """The peak of the call's spectrogram, in dB re 1 µPa²/Hz."""
    snr_db: Level | None = None
    """Call and background together, over the background."""
    background_db: Level | None = None
    """The usual level of the minutes around the call, in its band."""
    noise_db: Level | None = None
    """Over the same band and duration just before the call. Null if that sample was rejected."""
    bearing_deg: Annotated[float, Meta(ge=0, le=360)] | None = None
    """From the sensor to the call, clockwise from true north."""
    bearing_error_deg: Annotated[float, Meta(ge=0, le=180)] | None = None
    """The standard error that noise causes."""
    partial: bool = False
    """An airgun pulse, a gap or another call hides part of it, so its time, band and levels are rough."""
    call_type: str = ""
    """The call type of the site's preset that it fits."""
    score: float | None = None
    """How well it follows its type's contour, from 0 to 1, or the score that another detector gave it."""
    margin_db: Level | None = None
    """The noise could have been this much louder before the call fell under the threshold."""
    clip: Snippet | None = None
    """Only without a bearing."""

    @property
    def middle_ns(self) -> int:
        return self.time_ns + round(self.duration_s * 500) * 10**6


class Pulse(Struct, kw_only=True):
    """One shot of an airgun."""

    time_ns: Nanoseconds
    duration_s: Seconds
    low_hz: Hertz
    high_hz: Hertz
    sel_db: Level
    """Over 10-450 Hz or as much of it as the channel has, in dB re 1 µPa²s, without the background."""


class Search(Struct):
    """How well one call type could be heard in a block."""

    coverage: Annotated[float, Meta(ge=0, le=1)]
    """The share of the block that was searched for it."""
    noise_level_db: Level | None = None
    """The noise that a typical call of the type met, in dB re 1 µPa."""


class Detections(Deletable, kw_only=True):
    """All that one sensor heard in one block. Late data replaces the block as a whole."""

    topic = "calls.detected"
    key_field = "site"
    table = "detections"
    identity = ("site", "sensor", "start_ns")
    time_field, page_ns = "start_ns", BLOCK

    site: Name
    sensor: Name
    start_ns: Annotated[Nanoseconds, Meta(multiple_of=BLOCK)]
    channel: Name
    """The sensor's pressure channel."""
    coverage: Annotated[float, Meta(ge=0, le=1)]
    """The share of the block that was searched."""
    noise_level_db: Level | None = None
    """The noise that a typical call met in this block, in dB re 1 µPa. Null if nothing was searched."""
    searched: dict[str, Search] | None = None
    """The call types that were looked for. Null in blocks from before 0.3.0."""
    calls: Annotated[list[Detection], Meta(max_length=MOST_CALLS)] = []
    pulses: Annotated[list[Pulse], Meta(max_length=2000)] = []
    problem: str | None = None
    """Why there are no calls or no bearings, when the cause lies in the metadata."""


class ImportedDetections(Deletable, kw_only=True):
    """What another detector found on one sensor in one block."""

    topic = "calls.imported"
    key_field = "site"
    table = "imported_detections"
    identity = ("site", "sensor", "start_ns", "import_id")
    time_field, page_ns = "start_ns", BLOCK
    fact = ranked = True

    site: Name
    sensor: Name
    start_ns: Annotated[Nanoseconds, Meta(multiple_of=BLOCK)]
    import_id: str = ""
    channel: Name
    spans: list[tuple[Nanoseconds, Nanoseconds]]
    """The time within the block that was searched."""
    call_types: list[str]
    """The types that were looked for."""
    calls: Annotated[list[Detection], Meta(max_length=MOST_CALLS)] = []

    def holds(self, time_ns: int) -> bool:
        return any(start_ns <= time_ns < end_ns for start_ns, end_ns in self.spans)

    def without(self, start_ns: int, end_ns: int) -> Self | None:
        """A block goes as a whole if the span touches it, as one that was measured does."""
        return super().without(start_ns - BLOCK + 1, end_ns)


class CallCount(Deletable, kw_only=True):
    """The calls of one type on one sensor, in a block that was searched for them. Call rates sum these."""

    topic = "calls.counts"
    key_field = "site"
    table = "call_counts"
    identity = ("site", "sensor", "call_type", "time_ns")
    time_field, page_ns = "time_ns", HOUR

    site: Name
    sensor: Name
    call_type: str
    """Empty for blocks from before 0.3.0, whose types are counted together."""
    time_ns: Annotated[Nanoseconds, Meta(multiple_of=BLOCK)]
    channel: Name
    coverage: Annotated[float, Meta(gt=0, le=1)]
    noise_level_db: Level | None = None
    calls: int = 0
    """The detections that are no echoes, whatever their verdicts."""
    echoes: int = 0
    confirmed: int = 0
    rejected: int = 0


class SearchedBlock(Message, kw_only=True):
    """The detections of a block that was searched where its audio was read, for the detector to take in."""

    topic = "calls.searched"
    key_field = "sensor"

    sensor: str
    """As ``site/sensor``."""
    heard: Detections


class SensorEffort(Deletable, kw_only=True):
    """How well one sensor could hear in one block. A dead sensor sends nothing."""

    topic = "calls.effort"
    key_field = "site"
    table = "sensor_effort"
    identity = ("site", "sensor", "time_ns")
    time_field, page_ns = "time_ns", HOUR

    site: Name
    sensor: Name
    time_ns: Annotated[Nanoseconds, Meta(multiple_of=BLOCK)]
    """The start of the block."""
    coverage: Annotated[float, Meta(ge=0, le=1)]
    """The share of the block that was searched."""
    noise_level_db: Level | None = None
    """The noise that a typical call met, in dB re 1 µPa. Null if it is unknown."""
    locating: bool = False
    """Enough sensors worked in this block for a fix, and this one could have been among them."""
    call_types: str = ""
    """The types for which that holds, joined by semicolons. Empty stands for all."""


class ExcludedTime(Deletable, kw_only=True):
    """A span that the operator's log leaves out on one of a sensor's channels."""

    topic = "calls.excluded"
    key_field = "site"
    table = "excluded_time"
    identity = ("site", "sensor", "channel", "start_ns", "end_ns")

    site: Name
    sensor: Name
    channel: Name
    start_ns: Nanoseconds
    end_ns: Nanoseconds


class Detectability(Deletable, kw_only=True):
    """How the number of calls that a sensor hears falls with noise. It corrects the sensor's call rates."""

    topic = "calls.detectability"
    key_field = "site"
    table = "detectability"
    identity = ("site", "sensor", "call_type")

    site: Name
    sensor: Name
    call_type: str = ""
    reference_noise_db: Level
    first_db: Level
    """The noise level at which ``shares`` begin."""
    shares: list[float]
    """For each 0.2 dB of noise, the calls that are heard for each one at the reference noise."""
    clear_calls: int
    """How many clear calls the shares rest on."""


class AirgunExposure(Deletable, kw_only=True):
    """Cumulative exposure over the 10 minutes around a time, at the site's most exposed sensor."""

    topic = "airguns.exposure"
    key_field = "site"
    table = "airgun_exposure"
    identity = ("site", "time_ns")
    time_field, page_ns = "time_ns", HOUR

    site: Name
    time_ns: Nanoseconds
    """The middle of the window. There is one every 5 minutes."""
    pulses: int
    csel_db: Level | None = None
    """In dB re 1 µPa²s. Null without pulses."""
    sensor: Name | None = None
    coverage: float = 1.0
    """The share of the window that was searched for pulses."""
