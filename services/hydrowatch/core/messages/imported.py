"""Minute, hourly or daily levels that were computed elsewhere."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.messages.base import Message, Name, Nanoseconds
from hydrowatch.core.times import SECOND, week_start

IMPORTED = "imported:"
"""The calibration of imported levels is named ``imported:ORIGIN/3600s``."""


class ImportedLevels(Message, kw_only=True):
    """One file's rows for one band, within one week. Where rows overlap, the higher revision holds."""

    topic = "levels.imported-rows"
    table = "imported_levels"
    identity = ("channel", "time_ns", "band", "id")

    channel: Name
    time_ns: Nanoseconds
    """The start of the week."""
    band: Name
    id: Name
    """A digest of the step and the offsets, so that a repeated import replaces the earlier one."""
    step_s: Annotated[int, Meta(ge=60, le=86_400)]
    """The time that each level averages over."""
    origin: Name
    """The recorder or method behind the levels. The baseline gives each origin a level of its own."""
    file: str = ""
    offsets: bytes
    """Little-endian uint32: the start of each row in seconds after ``time_ns``, in rising order."""
    levels: bytes
    """Little-endian int16: each row's level in 0.01 dB re 1 µPa²/Hz."""

    def __post_init__(self) -> None:
        if not self.levels or len(self.levels) % 2 or len(self.offsets) != 2 * len(self.levels):
            raise ValueError("offsets and levels must hold the same number of rows, and at least one")
        last_ns = self.time_ns + int.from_bytes(self.offsets[-4:], "little") * SECOND
        if week_start(last_ns) != self.time_ns:
            raise ValueError("the rows must lie in one week, and time_ns must be its Monday at 00:00 UTC")

    @property
    def calibration(self) -> str:
        return f"{IMPORTED}{self.origin}/{self.step_s}s"
