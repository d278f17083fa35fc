"""Settings that say whose WAV and FLAC files are read, and how they are calibrated."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section


class AudioSettings(Section, frozen=True):
    recorders: str = ""
    """A table with a row for each deployment. It takes the place of the other settings here."""
    channels: tuple[str, ...] = ()
    """The name under which a single recorder's files are stored, or a name for each of their tracks."""
    sensitivity: tuple[str | float, ...] = ()
    """In dB re 1 V/µPa with the gain included, or a file with a curve. One for all tracks, or one each."""
    full_scale_v: Positive = 1.0
    """The voltage that the largest sample stands for."""
    track: Annotated[int, Meta(ge=1, le=1024)] | None = None
    """The track of the first channel, counted from 1."""
    time_pattern: str = ""
    """How names spell the start time, such as ``%y%m%d_%H%M%S``. The usual spellings need none."""
    clock_offset_s: Annotated[float, Meta(ge=-2e9, le=2e9)] = 0.0
    """How far the recorder's clock is ahead of UTC: 7200 for a clock on UTC+2."""
    skip_s: Annotated[float, Meta(ge=0, le=86_400)] | None = None
    """How much to leave out at the start of each file. By default, a calibration tone if one is found."""

    def __post_init__(self) -> None:
        if self.recorders and (self.channels or self.sensitivity):
            raise ValueError("give either a recorders table, or a channel (--as) with its sensitivity")
        own = (
            self.full_scale_v != 1,
            self.track,
            self.time_pattern,
            self.clock_offset_s,
            self.skip_s is not None,
        )
        if self.recorders and any(own):
            raise ValueError(
                "with a recorders table, the full scale, track, times and skip go in its columns"
            )
        if bool(self.channels) != bool(self.sensitivity):
            raise ValueError("audio needs both a channel (--as) and its sensitivity (--sensitivity)")
        if len(self.sensitivity) not in (1, len(self.channels)):
            raise ValueError("give one sensitivity, or one for each channel")

    @property
    def given(self) -> bool:
        return bool(self.recorders or self.channels)
