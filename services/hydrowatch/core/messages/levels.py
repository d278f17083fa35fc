"""Sound levels by minute and by week, in dB re 1 µPa²/Hz."""

from typing import Annotated, ClassVar, Literal, Self

from msgspec import Meta

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds
from hydrowatch.core.times import LATEST, WEEK, week_start

Decibels = Annotated[float, Meta(ge=-300, le=300)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Quality = Literal[
    "ok",
    "sensitivity-only",
    "low-coverage",
    "dead",
    "damaged",
    "clipped",
    "calibration",
    "no-response",
    "impossible",
    "clock",
]
USABLE = ("ok", "sensitivity-only")
EARLIER_IMPORT = "earlier"
"""The import of a week that names none, as it was sent before imports had ids."""
OWN_LEVEL = ("imported:", "deployment:")
"""Entries of ``calibrations`` that begin so name a source whose levels may differ from others by a step."""
PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)


class MinuteLevels(Message, kw_only=True):
    """One channel's band levels and spectrum for one UTC minute."""

    topic = "levels.minute"
    table = "minutes"
    identity = ("channel", "time_ns")
    time_field = "time_ns"

    channel: Name
    time_ns: Nanoseconds
    levels: dict[str, Decibels]
    """SPSDL by band. Empty if it could not be computed."""
    coverage: Fraction
    """The share of the minute that the levels rest on."""
    quality: Quality
    """Only ``ok`` and ``sensitivity-only`` minutes count in percentiles."""
    flags: str = ""
    """What was seen in the minute, space-separated: gap, flat, damaged, clipped, calibration, timing,
    no-response, overlap, impossible."""
    calibration: str = ""
    """The response epoch used, as its start and a digest of its values. Several are joined by a space."""
    spectrum: bytes = b""
    """Little-endian int16 in 0.01 dB, where -32768 is no value. The bands are centred on 1, 2, 3... Hz,
    and the first starts at 1 Hz. If a last byte of 1 follows, those after 434 Hz are millidecades."""
    pulses: bytes | None = None
    """Seven little-endian float32 for each broadband pulse: its start in the minute and duration in seconds,
    its band in hertz, its exposure and the background in that band, and its signal-to-noise ratio, in dB.
    Null if the minute was not searched, because it is less than nine tenths whole or is from before 0.3.0."""
    tones: bytes | None = None
    """Three little-endian float32 for each steady tone: hertz, dB re 1 µPa, and dB over the background."""
    decidecades: bytes | None = None
    """The decidecades from 10 to 400 Hz that the spectrum covers, packed like it. Their edges cut its 1 Hz
    bands, so it cannot give them exactly. Null in minutes from before 0.3.0."""


class WeeklyLevels(Deletable, kw_only=True):
    """Percentiles of one band's usable minutes in one week. They are null while coverage is thin."""

    topic = "levels.weekly"
    table: ClassVar[str | None] = "weekly"
    identity: ClassVar[tuple[str, ...]] = ("channel", "band", "week_ns")
    time_field = "week_ns"

    channel: Name
    band: Name
    week_ns: Nanoseconds
    status: Literal["provisional", "final", "thin", "imported"]
    """``provisional`` while the week is open; ``thin`` if it closed with too few minutes."""
    p1: Decibels | None = None
    p5: Decibels | None = None
    p10: Decibels | None = None
    p25: Decibels | None = None
    p50: Decibels | None = None
    p75: Decibels | None = None
    p90: Decibels | None = None
    p95: Decibels | None = None
    p99: Decibels | None = None
    provisional_p10: Decibels | None = None
    """P10 of an open week's minutes so far, however few, or of an imported week that does not count."""
    minutes: int | None = None
    coverage: Fraction | None = None
    """Usable minutes over the week's 10,080."""
    spread: Fraction | None = None
    """The share of the week that the usable minutes stand for, with a duty cycle's pauses counted in."""
    reason: str = ""
    """Why a ``thin`` week has no percentiles."""
    site: Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")] = ""
    """The site that an imported table gave for the channel."""
    unusable_minutes: int = 0
    daily_p10: list[Decibels | None] = []
    """Each day's own P10 from Monday on, however few its minutes. Early warnings rest on these."""
    daily_minutes: list[int] = []
    calibrations: list[str] = []
    """The response epochs behind the usable minutes, in time order."""
    until_ns: Nanoseconds | None = None
    """The end of the week's last usable minute."""
    imported_p10: Decibels | None = None
    """P10 of the imported levels of a week that was also measured. It shows the offset between the two."""
    imported_from: str = ""
    """The entry that those levels have in ``calibrations``, in the weeks where they stand."""

    @property
    def is_closed(self) -> bool:
        return self.status != "provisional"

    @property
    def closed_p10(self) -> float | None:
        """The P10 that alerts rest on, which an open week does not have yet."""
        return self.p10 if self.is_closed else None

    @property
    def is_measured(self) -> bool:
        return self.status != "imported" and bool(self.daily_minutes)

    @property
    def starts_a_week(self) -> bool:
        """Whether ``week_ns`` is a Monday at 00:00 UTC. A message from elsewhere may have any time."""
        return self.week_ns == week_start(self.week_ns) and self.week_ns <= LATEST - 2 * WEEK


class ImportedWeek(WeeklyLevels, kw_only=True):
    """A week computed elsewhere. It stands wherever the measured week has no P10."""

    topic = "levels.imported"
    table = "imported_weeks"
    identity = ("channel", "band", "week_ns", "import_id")
    fact = True

    import_id: str = EARLIER_IMPORT

    def without(self, start_ns: int, end_ns: int) -> Self | None:
        """A week cannot be cut, so it goes only if all of it lies in the span."""
        return self.withdrawn() if start_ns <= self.week_ns <= end_ns - WEEK else None
