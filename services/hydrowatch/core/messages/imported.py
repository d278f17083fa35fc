"""Minute, hourly or daily levels that were computed elsewhere."""

import struct
from bisect import bisect_left
from typing import Annotated, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from hydrowatch.core.messages.base import Deletable, Name, Nanoseconds
from hydrowatch.core.times import SECOND, WEEK, week_start

IMPORTED = "imported:"
"""The calibration of imported levels is named ``imported:ORIGIN/3600s``."""


class ImportedLevels(Deletable, kw_only=True):
    """One file's rows for one band, within one week. Where rows overlap, the higher revision holds."""

    topic = "levels.imported-rows"
    table = "imported_levels"
    identity = ("channel", "time_ns", "band", "id", "import_id")
    time_field = "time_ns"
    page_ns = WEEK
    fact = True

    channel: Name
    time_ns: Nanoseconds
    """The start of the week."""
    band: Name
    id: Name
    """A digest of the step and the offsets, which tells apart the files of one import."""
    import_id: str = ""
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

    def without(self, start_ns: int, end_ns: int) -> Self | None:
        """Take out the rows that start within the span."""
        starts_ns = [self.time_ns + offset * SECOND for (offset,) in struct.iter_unpack("<I", self.offsets)]
        first, stop = bisect_left(starts_ns, start_ns), bisect_left(starts_ns, end_ns)
        if stop - first in (0, len(starts_ns)):
            return self.withdrawn() if stop > first else None
        offsets = self.offsets[: 4 * first] + self.offsets[4 * stop :]
        return replace(self, offsets=offsets, levels=self.levels[: 2 * first] + self.levels[2 * stop :])

    @property
    def calibration(self) -> str:
        return f"{IMPORTED}{self.origin}/{self.step_s}s"


class ImportedSpectrum(Deletable, kw_only=True):
    """The mean power of one hour of imported spectra, or one imported row that lasts longer."""

    topic = "levels.imported-spectra"
    table = "imported_spectra"
    identity = ("channel", "time_ns", "bands", "import_id")
    time_field = "time_ns"
    fact = True

    channel: Name
    time_ns: Nanoseconds
    bands: Literal["millidecade", "decidecade"]
    """Hybrid millidecades start at 1 Hz, and decidecades at 10 Hz."""
    import_id: str = ""
    minutes: Annotated[int, Meta(ge=1, le=1440)]
    """The time that it averages over."""
    spectrum: bytes
    """Densities, packed like a measured minute's."""
