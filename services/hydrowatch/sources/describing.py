"""Says what a miniSEED or audio file holds, as rows of the table ``recordings``."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from hydrowatch.core import spans
from hydrowatch.core.messages.recordings import MOST_SPANS, RecordedFile
from hydrowatch.core.storage import File, content_digest, digest
from hydrowatch.core.times import SECOND
from hydrowatch.sources.audio.clips import Clip, Timeline
from hydrowatch.sources.audio.files import Track
from hydrowatch.sources.audio.recorders import Recorder
from hydrowatch.sources.files import Chunk, read_chunks
from hydrowatch.sources.recordings import Recordings
from hydrowatch.waveform import records
from hydrowatch.waveform.encodings import decode
from hydrowatch.waveform.vetting import is_sound

_FIRST_COUNTS, _FIRST_FRAMES = 2**12, 2**16
"""A miniSEED channel and an audio track are known by so many of their first samples."""
_FEWEST_VALUES = 4
"""With fewer different values than this, as from a dead sensor, samples tell no recording from another."""


def describe_chunk(file: File, chunk: Chunk) -> Iterator[RecordedFile]:
    """Yield a row for each channel in a part of a miniSEED file. ``joined`` makes one of several."""
    for packet, table in zip(chunk.packets, chunk.tables, strict=True):
        believed = is_sound(table, time.time_ns()) & (table["end_ns"] > table["start_ns"])
        if not believed.any():
            continue
        counts = table["count"] * believed
        first = 1 + int(counts.cumsum().searchsorted(_FIRST_COUNTS))
        head = records.scan(packet.data[: table["length"][:first].sum()])
        samples = decode(packet.data, head[believed[: len(head)]]).samples[:_FIRST_COUNTS]
        starts, ends = np.sort(table["start_ns"][believed]), np.sort(table["end_ns"][believed])
        gaps = np.flatnonzero(starts[1:] - ends[:-1] > SECOND)
        yield RecordedFile(
            channel=packet.channel,
            code=packet.channel,
            url=file.url,
            size=file.size,
            stamp=file.stamp,
            start_ns=int(starts[0]),
            end_ns=int(ends[-1]),
            spans=list(zip(starts[[0, *gaps + 1]].tolist(), ends[[*gaps, -1]].tolist(), strict=True)),
            samples=int(counts.sum()),
            sound=_sound(samples),
            rank=int(table["rank"][believed].max()),
        )


def joined(parts: Iterable[RecordedFile], content: str) -> list[RecordedFile]:
    """Make one row for each channel of those for a file's parts, which come in the file's order."""
    by_channel: dict[str, list[RecordedFile]] = {}
    for part in parts:
        by_channel.setdefault(part.channel, []).append(part)
    rows = []
    for own in by_channel.values():
        held = spans.union((span for part in own for span in part.spans), SECOND)
        longest = sorted(held, key=lambda span: span[0] - span[1])[:MOST_SPANS]
        row = replace(own[0], content=content, start_ns=held[0][0], end_ns=held[-1][1], spans=sorted(longest))
        rows.append(replace(row, samples=sum(p.samples for p in own), rank=max(p.rank for p in own)))
    return rows


def describe_miniseed(file: File) -> list[RecordedFile]:
    content = content_digest(file)
    return joined((part for chunk in read_chunks(file) for part in describe_chunk(file, chunk)), content)


def describe_clip(recorder: Recorder, clip: Clip) -> RecordedFile:
    file, track = clip.file, recorder.track or 1
    samples = np.empty(min(clip.header.frames, _FIRST_FRAMES), np.float32)
    with file.open(2**20) as stream, closing(Track(stream, clip.header, track - 1, 1)) as reader:
        reader.read(0, samples)
    sound_ns = clip.start_ns + round((recorder.skip_s or 0) * SECOND)
    return RecordedFile(
        channel=recorder.channel,
        url=file.url,
        size=file.size,
        stamp=file.stamp,
        content=content_digest(file),
        start_ns=clip.start_ns,
        end_ns=clip.end_ns,
        spans=spans.intersection([(sound_ns, clip.end_ns)], [(recorder.start_ns, recorder.end_ns)]),
        samples=clip.header.frames,
        sound=_sound(samples) or digest(file.name),  # the name holds the time, so no other recording has it
        track=track,
        calibration=recorder.calibration,
    )


def describe_undeployed(timeline: Timeline, recordings: Recordings) -> Iterator[RecordedFile]:
    """Yield a row without time for each file that was measured before, and now lies outside the dates."""
    for recorder, clip in timeline.undeployed:
        if any(row.channel == recorder.channel and row.spans for row in recordings.named(clip.file.url)):
            with suppress(OSError):  # a file that cannot be read takes nothing back
                yield describe_clip(recorder, clip)


def decodes(file: File, channel: str) -> bool:
    """Tell whether all of a channel's records in a miniSEED file can be read and decoded."""
    for chunk in read_chunks(file):
        for packet in (packet for packet in chunk.packets if packet.channel == channel):
            table = records.with_samples(records.scan(packet.data))
            decode(packet.data, table)
            if (table["flags"] & records.DAMAGED).any():
                return False
    return True


def _sound(samples: NDArray[np.floating]) -> str:
    return xxh3_128_hexdigest(samples.tobytes()) if len(np.unique(samples)) >= _FEWEST_VALUES else ""
