"""Which recorder made which files, and how it was calibrated: from the recorders table, or from settings."""

import math
import posixpath
import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from glob import glob
from hashlib import sha256
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from hydrowatch.core import times
from hydrowatch.core.config.audio import AudioSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name
from hydrowatch.core.stamps import pattern_regex
from hydrowatch.core.storage import BUCKETS
from hydrowatch.sources.audio.curves import read_curve
from hydrowatch.waveform.stated import Curve


@dataclass(frozen=True)
class Recorder:
    """One track of one deployment."""

    channel: str
    curve: Curve
    files: str = "*"
    """A pattern for the end of a file's path, or for a folder that holds it."""
    folder: str = "."
    """The folder of the table, from which ``files`` may also be counted."""
    start_ns: int = 0
    end_ns: int = times.LATEST
    track: int | None = None
    time_pattern: str = ""
    clock_offset_s: float = 0.0
    skip_s: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    depth_m: float | None = None
    full_scale_v: float = field(default=1.0, repr=False)
    """It is already part of ``curve``."""

    def __post_init__(self) -> None:
        if not 0 < len(self.channel) <= 100 or not self.channel.isprintable():
            raise InputError(f"{self.channel[:100]!r} cannot name a channel")
        if self.time_pattern:
            pattern_regex(self.time_pattern)
        if self.end_ns <= self.start_ns:
            raise InputError("the deployment ends before it starts")
        if (self.latitude is None) != (self.longitude is None):
            raise InputError("a position needs both a latitude and a longitude")

    @cached_property
    def calibration(self) -> str:
        """What its minutes carry as their ``calibration``. The baseline takes each for another sensor."""
        name = times.iso(self.start_ns) if self.start_ns else re.sub(r"\s", "_", self.files)[-100:]
        # With another skip, a minute must replace the stored one although less of it is left.
        digest = sha256(repr((np.round(self.curve, 3).tolist(), self.skip_s)).encode()).hexdigest()
        return f"deployment:{name}/{digest[:8]}"

    @cached_property
    def method(self) -> str:
        """A digest of all that decides its results."""
        return sha256(repr(replace(self, folder="")).encode()).hexdigest()[:16]

    def __hash__(self) -> int:
        return hash(self.method)  # A curve has thousands of points.

    @cached_property
    def place(self) -> str:
        """The pattern ``files`` as a whole path or URL."""
        if self.files.startswith(BUCKETS):
            return self.files
        return posixpath.normpath(Path(self.folder).absolute() / self.files)

    def calibration_text(self) -> str:
        """Say what sensitivity and full scale its samples are calibrated with."""
        (hz, db), volts = self.curve, self.full_scale_v
        low, high = (f"{pick(db) + 20 * math.log10(volts):.1f}" for pick in (min, max))
        stated = f"{low} to {high} dB re 1 V/µPa from {hz[0]:g} to {hz[-1]:g} Hz"
        scale = f"a full scale of {volts:g} V{' (the default)' * (volts == 1)}"
        if len(hz) > 1:
            return f"a sensitivity of {stated}, and {scale}"
        return f"a sensitivity of {low} dB re 1 V/µPa and {scale}, which is {-db[0]:.1f} dB re 1 µPa"

    def made(self, url: str) -> bool:
        path, *patterns = (normalize("NFC", text).lower() for text in (url, self.place, f"*/{self.files}"))
        return any(fnmatchcase(path, pattern + inside) for pattern in patterns for inside in ("", "/*"))


def recorders_of(settings: AudioSettings) -> list[Recorder]:
    if settings.recorders:
        return read_recorders(Path(settings.recorders))
    channels, several = [channel_name(channel) for channel in settings.channels], len(settings.channels) > 1
    if len(set(channels)) < len(channels):
        raise InputError("each track needs a channel name of its own")
    curves = [read_curve(str(given), settings.full_scale_v, Path()) for given in settings.sensitivity]
    return [
        Recorder(
            channel,
            curves[number % len(curves)],
            track=(settings.track or 1) + number if several else settings.track,
            time_pattern=settings.time_pattern,
            clock_offset_s=settings.clock_offset_s,
            skip_s=settings.skip_s,
            full_scale_v=settings.full_scale_v,
        )
        for number, channel in enumerate(channels)
    ]


def places(settings: AudioSettings) -> list[str]:
    """Return the files and folders that the recorders table names, counted from the table's own folder."""
    found = []
    for recorder in recorders_of(settings):
        place = recorder.place
        if not (own := [place] if place.startswith(BUCKETS) else glob(place, recursive=True)):  # noqa: PTH207
            raise InputError(
                f"{settings.recorders}: no file beside it fits {recorder.files}. Name their folder too"
            )
        found += own
    return found


def read_recorders(path: Path) -> list[Recorder]:
    from hydrowatch.tables.columns import Column, heading_key
    from hydrowatch.tables.read import read_table

    def optional(name: str, *aliases: str, **more: Any) -> Column:
        return Column(name, required=False, aliases=aliases, **more)

    columns = [
        Column("files", "path", aliases=("file", "folder", "path")),
        Column("channel", "text"),
        Column("sensitivity", "path", aliases=("calibration", "sensitivity_db"), unit="sensitivity"),
        optional("full_scale_v", "full_scale", "full_scale_volts", low=1e-6, high=1000),
        optional("start", "from", "start_date", "start_time", "deployed", kind="time"),
        optional("end", "to", "end_date", "end_time", "stop", "recovered", kind="time"),
        optional("track", low=1, high=1024),
        optional("time_pattern", kind="text"),
        optional("clock_offset_s", "clock_offset", low=-2e9, high=2e9),
        optional("skip_s", "skip", low=0, high=86_400),
        optional("latitude", "lat", low=-90, high=90),
        optional("longitude", "lon", "long", low=-180, high=360),
        optional("depth_m", "depth", low=0, high=11_000),
    ]

    def unknown(heading: str) -> None:
        if re.search(
            r"gain|offset|zone|scale|volt|vpp|skip|track|drift|pattern|^start|^end", heading, re.IGNORECASE
        ):
            raise InputError(
                f"{path}: the column {heading!r} is not known, and leaving it out could give wrong results. "
                f"The columns are {', '.join(column.name for column in columns)}. "
                "The sensitivity includes any gain"
            )

    recorders: dict[Recorder, None] = {}
    for line, row in read_table(path, columns, unknown).iterrows():
        try:
            recorders[_recorder(row.dropna().to_dict(), path.parent)] = None
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not recorders:
        raise InputError(f"{path}: it has no row")
    spellings: dict[str, str] = {}
    for name in (recorder.channel for recorder in recorders):
        key = ".".join(map(heading_key, name.rstrip(".").split(".")))
        if spellings.setdefault(key, name) != name:
            raise InputError(
                f"{path}: the channels {spellings[key]!r} and {name!r} look like one: spell them alike"
            )
    return list(recorders)


def _recorder(row: dict[Any, Any], folder: Path) -> Recorder:
    curve = read_curve(row.pop("sensitivity"), row.get("full_scale_v", 1.0), folder)
    if row.get("track", 1) % 1:
        raise InputError(f"track {row['track']:g} is not a whole number")
    if row.get("longitude", 0) > 180:
        row["longitude"] -= 360
    row |= {"track": int(row["track"])} if "track" in row else {}
    row |= {f"{name}_ns": max(row.pop(name).value, 0) for name in ("start", "end") if name in row}
    files = row.pop("files").replace("\\", "/").removeprefix("./").rstrip("/")
    return Recorder(channel_name(row.pop("channel")), curve, files, str(folder), **row)
