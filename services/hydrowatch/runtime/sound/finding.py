"""Finds a channel's sound where it already is: in files, buckets, a data centre or a live feed's folder."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import ceil
from pathlib import Path

import numpy as np
from msgspec import structs

from hydrowatch.core import spans, storage
from hydrowatch.core.config import Settings
from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.download import WEB
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.core.messages.recordings import RecordedFile, StatedCalibration
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import DAY, LATEST, SECOND, iso
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import TABLES
from hydrowatch.runtime.sound.kept import KeptSound
from hydrowatch.sources.audio.clips import Clip
from hydrowatch.sources.audio.files import read_header
from hydrowatch.sources.audio.reading import ClipReader
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.sources.fdsn import DataCentre
from hydrowatch.sources.files import read_chunks
from hydrowatch.waveform import records
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.frontend import nominal_rate, read_records, read_segments
from hydrowatch.waveform.responses import Responses, inventory_files, parse_inventory
from hydrowatch.waveform.segments import Segment, by_rate
from hydrowatch.waveform.sound import Sound, calibrate
from hydrowatch.waveform.stated import Curve, StatedEpoch
from hydrowatch.waveform.vetting import is_sound

MOST_SAMPLES = 2**25
_MARGIN_NS = 2 * SECOND
"""So much more is read on each side, so that the filters have settled."""
_ROWS = TABLES[RecordedFile].c

Part = tuple[Segment, Epoch]


def read_sound(reader: Reader, settings: Settings, channel: str, start_ns: int, end_ns: int) -> Sound:
    """Return a channel's calibrated sound. If none is within reach, an ``InputError`` says why."""
    if not 0 < end_ns - start_ns <= DAY:
        raise InputError("a clip must end after it starts, and last a day at most")
    search = _SoundSearch(reader.between(), settings, channel, start_ns - _MARGIN_NS, end_ns + _MARGIN_NS)
    parts: list[Part] = []
    for number, (place, read) in enumerate(search.places()):
        try:
            parts += [(segment._replace(rank=max(255 - number, 0)), epoch) for segment, epoch in read()]
        except _TooLongError:
            raise
        except (HydrowatchError, OSError) as error:
            cause = "it is no longer there" if isinstance(error, FileNotFoundError) else str(error)
            search.notes.append(f"The recording {place} is out of reach: {cause.rstrip('.')}.")
        found = spans.union((segment.time_ns(-1), segment.end_ns) for segment, _ in parts)
        if not spans.difference([(search.start_ns, search.end_ns)], found):
            break
    if not (parts := list(_stitched(parts, start_ns, end_ns))):
        unknown = (
            "No replayed or watched file holds that time, and a live feed's sound is kept only for "
            f"{settings.sound.keep_days:g} days, within {settings.sound.keep_gb:g} GB."
        )
        raise InputError(
            f"There is no sound of {channel} at {iso(start_ns)}. {' '.join(search.notes) or unknown}"
        )
    return _calibrated(parts, start_ns, end_ns, search.notes)


class _TooLongError(InputError):
    """The clip would have too many samples."""


def _check_length(rate_hz: float, length_ns: int) -> None:
    if rate_hz * length_ns / SECOND > MOST_SAMPLES:
        raise _TooLongError(f"at {rate_hz:,.0f} Hz, a clip may last {MOST_SAMPLES // rate_hz:,.0f} s at most")


def _stitched(parts: list[Part], start_ns: int, end_ns: int) -> Iterator[Part]:
    """Join the parts that have one response and rate, so that no filter meets an edge between two files."""
    groups: dict[object, list[Part]] = defaultdict(list)
    for segment, epoch in parts:
        groups[epoch.problem or epoch.id, epoch.scale, nominal_rate(segment.rate_hz)].append((segment, epoch))
    for group in groups.values():
        for segment in read_segments([segment for segment, _ in group], 0, LATEST).segments():
            if segment.start_ns < end_ns and segment.end_ns > start_ns:
                yield segment, group[0][1]


def _calibrated(parts: list[Part], start_ns: int, end_ns: int, notes: list[str]) -> Sound:
    """Lay the parts on one time line. Where they overlap, the first in the list holds."""
    rate_hz = ceil(nominal_rate(max(segment.rate_hz for segment, _ in parts)))
    problems = [
        epoch.problem_at(nominal_rate(segment.rate_hz), epoch.in_volts and not (segment.samples % 1).any())
        for segment, epoch in parts
    ]
    uncalibrated = (problems[0] or "") if all(problems) else ""
    samples = np.full(max(round((end_ns - start_ns) * rate_hz / SECOND), 1), np.nan, np.float32)
    for (segment, epoch), problem in zip(parts[::-1], problems[::-1], strict=True):
        if problem and not uncalibrated:
            notes.append(f"The sound from {iso(segment.start_ns)} is left out ({problem}).")
            continue
        values = calibrate(segment, None if problem else epoch, rate_hz)
        first = round((segment.start_ns - start_ns) * rate_hz / SECOND)
        place = samples[max(first, 0) : max(first + len(values), 0)]
        place[:] = values[max(-first, 0) :][: len(place)]
    if (missing_s := np.isnan(samples).sum() / rate_hz) >= 0.05:
        notes.insert(0, f"{missing_s:,.1f} s have no recording, and are silent.")
    return Sound(start_ns, rate_hz, samples, uncalibrated, tuple(dict.fromkeys(notes)))


@dataclass
class _SoundSearch:
    reader: Reader
    settings: Settings
    channel: str
    start_ns: int
    end_ns: int
    notes: list[str] = field(default_factory=list)

    def places(self) -> Iterator[tuple[str, Callable[[], Iterable[Part]]]]:
        """Yield the name of each place that may hold the time, and how to read it. The newest comes first."""
        rows = self.reader.database.read(
            RecordedFile, _ROWS.end_ns > self.start_ns, _ROWS.start_ns < self.end_ns, channel=self.channel
        )
        for row in sorted(rows, key=lambda row: (row.flawed, -row.rank, -row.read_ns)):
            read = self._audio if row.track else self._centre if row.url.startswith(WEB) else self._miniseed
            yield row.url.partition(" ")[0] if row.url.startswith(WEB) else row.url, partial(read, row)
        kept = KeptSound(self.settings, self.reader.database)
        yield f"in {kept.folder}", partial(self._kept, kept)

    def _audio(self, row: RecordedFile) -> Iterator[Part]:
        again = self.reader.read(RecordedFile, channel=self.channel, url=row.url)
        if any(other.read_ns > row.read_ns and other.start_ns != row.start_ns for other in again):
            return  # Its time was corrected since.
        file = self._file(row)
        clip = Clip(file, read_header(file), row.start_ns)
        _check_length(clip.header.rate_hz, self.end_ns - self.start_ns - 2 * _MARGIN_NS)
        (stated,) = self.reader.read(StatedCalibration, channel=self.channel, calibration=row.calibration)
        curve = Curve(tuple(stated.hz), tuple(stated.db))
        with ClipReader(Recorder(self.channel, curve, track=row.track, skip_s=0), [clip]) as reader:
            epoch = StatedEpoch.of_curve(curve, row.calibration, reader.full_count)
            for start_ns, end_ns in row.spans:
                series = reader.read(
                    clip.header.rate_hz, max(start_ns, self.start_ns), min(end_ns, self.end_ns)
                )
                yield from ((part, epoch) for segment in series.segments() for part in _undamaged(segment))

    def _miniseed(self, row: RecordedFile) -> Iterator[Part]:
        return self._decode(
            _blocks([self._file(row)]), row.code, partial(self._responses, row.code, row.inventory)
        )

    def _kept(self, kept: KeptSound) -> Iterator[Part]:
        files = map(storage.File.local, kept.files(self.channel, self.start_ns, self.end_ns))
        return self._decode(
            _blocks(files), self.channel, partial(self._responses, self.channel, kept.inventory())
        )

    def _centre(self, row: RecordedFile) -> Iterator[Part]:
        url, code = row.url.split()[:2]
        centre = DataCentre.at(url, structs.replace(self.settings.archive, attempts=1, timeout_s=20))

        def responses() -> Responses:
            if row.inventory:
                return self._responses(row.code, row.inventory)
            replies = centre.station_xml(code, self.start_ns, self.end_ns)
            return Responses([parse_inventory(io.BytesIO(xml), url) for xml in replies], self.settings.levels)

        blocks = centre.records(code, max(self.start_ns, row.start_ns), min(self.end_ns, row.end_ns))
        return self._decode(blocks, channel_name(code), responses)

    def _decode(
        self, blocks: Iterable[bytes], code: str, responses: Callable[[], Responses]
    ) -> Iterator[Part]:
        """Decode the records of channel ``code`` in the wanted time, and pair them with their responses."""
        wanted = []
        for block in blocks:
            table = records.scan(block)
            rows = records.by_channel(block, table).get(code, table[:0])
            within = (rows["end_ns"] > self.start_ns) & (rows["start_ns"] < self.end_ns)
            rows = rows[within & is_sound(rows, self.end_ns)]
            _check_length(rows["rate_hz"].max(initial=0), self.end_ns - self.start_ns - 2 * _MARGIN_NS)
            wanted.append(records.gather(block, rows))
        if not (data := b"".join(wanted)):
            return
        periods = responses().periods(code, self.start_ns, self.end_ns)
        for rows in by_rate(records.with_samples(records.scan(data))):
            for segment in read_records(data, rows).segments():
                for start_ns, end_ns, epoch in periods:
                    cut = segment.cut(max(start_ns, self.start_ns), min(end_ns, self.end_ns))
                    yield from ((part, epoch) for part in _undamaged(cut))

    def _responses(self, code: str, measured_with: list[str]) -> Responses:
        """Take the settings' inventory if it has the channel, and else the one it was measured with."""
        levels, failures = self.settings.levels, []
        for paths in (self.settings.inventory, measured_with):
            try:
                stamps = tuple(map(storage.File.local, inventory_files(paths)))
                found = _read_inventory(tuple(paths), stamps, levels, self.settings.archive)
                if found.described(code):
                    return found
            except HydrowatchError as error:
                failures.append(f"An inventory is out of reach: {error}.")
        self.notes += failures
        return Responses([], levels)

    def _file(self, row: RecordedFile) -> storage.File:
        if row.url.startswith(storage.BUCKETS):
            file = storage.find([row.url], self.settings.archive.anonymous)[0]
        else:
            Path(row.url).stat()
            file = storage.File.local(row.url)
        if file.stamp != row.stamp and file.size <= row.size:
            self.notes.append(
                f"{row.url} was written again after it was measured, so it may hold other sound."
            )
        return file


@lru_cache(maxsize=4)
def _read_inventory(
    paths: tuple[str, ...], stamps: object, levels: LevelsSettings, archive: ArchiveSettings
) -> Responses:
    """A large inventory takes seconds to read, so it is read again only when its files' ``stamps`` change."""
    return Responses.read(paths, levels, archive)


def _blocks(files: Iterable[storage.File]) -> Iterator[bytes]:
    for chunk in (chunk for file in files for chunk in read_chunks(file)):
        if chunk.failed:
            raise InputError(chunk.problems[-1])
        yield from (packet.data for packet in chunk.packets)


def _undamaged(segment: Segment) -> Iterator[Segment]:
    """Yield the runs of samples that could be read."""
    edges = np.flatnonzero(np.diff(np.isfinite(segment.samples), prepend=False, append=False))
    for first, stop in edges.reshape(-1, 2).tolist():
        yield segment._replace(start_ns=segment.time_ns(first), samples=segment.samples[first:stop])
