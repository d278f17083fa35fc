"""Decides which minutes a corrected recording takes back. Nothing is taken back on doubt.

A recording that was read earlier, and is not among the files at hand, gives way in two cases:

- A file at hand is the same recording: it has the same samples, and either the same name or the earlier
  file is gone. Its clock, skip or dates were corrected, so all of the earlier time goes.
- A file at hand has other samples for the same time. Only that time goes.

The files that reach into the removed time are then read again.
"""

import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from hydrowatch.core import spans
from hydrowatch.core.messages.corrections import Removal, SensorRemoval
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.spans import Span
from hydrowatch.core.times import MINUTE, SECOND, iso
from hydrowatch.sources.recordings import Recordings, is_gone, name_of

_MOST_COMMANDS = 3

Test = Callable[[RecordedFile], bool]


class Corrections(NamedTuple):
    removals: list[Removal]
    reread: list[RecordedFile]
    """The rows of the files that must be read again after the removals."""
    doubts: list[str]
    """Warnings about time that is kept, each with the command that would remove it."""


def find_corrections(
    recordings: Recordings, rows: Iterable[RecordedFile], decodes: Test, can_reread: Test, any_file: bool
) -> Corrections:
    """Compare these rows of files at hand with those that were read before them.

    ``decodes`` tells whether a file is free of damage, and ``can_reread`` whether one that is not at hand
    could be read again as it was. Without ``any_file``, other samples count only in the same file.
    """
    wrong: dict[str, list[Span]] = {}
    doubts: list[str] = []
    is_intact = cache(lambda name: not recordings.rows[name].flawed and decodes(recordings.rows[name]))
    for name, rivals in _rivals(recordings, {row.id: row for row in rows}, any_file).items():
        old = recordings.rows[name]
        if any(_is_retimed(old, new) for new in rivals):
            wrong[name] = spans.widened(old.spans, MINUTE)
            continue
        rivals = [new for new in rivals if new.sound == old.sound != "" or _shared(old, new)]
        holding = [
            new for new in rivals if _shared(old, new) and (new.url == old.url or new.rank >= old.rank)
        ]
        if covered := spans.union(span for new in holding if is_intact(new.id) for span in new.spans):
            kept = _long(spans.difference(old.spans, covered))
            wrong[name] = spans.difference(spans.widened(old.spans, MINUTE), spans.widened(kept, MINUTE))
        doubts += _doubts(recordings, old, rivals, is_intact)
    return Corrections(*_removals(recordings, wrong, can_reread), doubts)


def _rivals(
    recordings: Recordings, at_hand: dict[str, RecordedFile], any_file: bool
) -> dict[str, list[RecordedFile]]:
    """For each earlier row that is not at hand, return the later ones with its sound or some of its time."""
    absent = {
        name: row for name, row in recordings.rows.items() if row.spans and name not in recordings.present
    }
    found = defaultdict(list)
    for one in min(absent, at_hand, key=len).values():  # either side leads to all pairs
        same_time = recordings.during(one.channel, (one.start_ns, one.end_ns))
        for other in recordings.sounding_like(one) + [r for r in same_time if any_file or r.url == one.url]:
            old, new = (one, other) if one.read_ns < other.read_ns else (other, one)
            if old.id in absent and new.id in at_hand and old.read_ns < new.read_ns:
                found[old.id].append(new)
    return found


def _is_retimed(old: RecordedFile, new: RecordedFile) -> bool:
    same_samples = new.sound == old.sound != "" and new.samples >= old.samples
    other_time = new.start_ns != old.start_ns or bool(spans.difference(old.spans, new.spans))
    return same_samples and other_time and (name_of(new.url) == name_of(old.url) or is_gone(old))


def _shared(old: RecordedFile, new: RecordedFile) -> list[Span]:
    return _long(spans.intersection(old.spans, new.spans))


def _long(found: list[Span]) -> list[Span]:
    """Leave out the slivers that come of rounded times and of records cut at other places."""
    return [(start, end) for start, end in found if end - start > SECOND]


def _doubts(
    recordings: Recordings, old: RecordedFile, rivals: list[RecordedFile], is_intact: Callable[[str], bool]
) -> Iterator[str]:
    """Name the time of an earlier recording that may be wrong, and for which no sound file is at hand."""
    if not (new := next((r for r in rivals if r.url == old.url or r.sound == old.sound != ""), None)):
        return
    at_hand = [
        row
        for row in recordings.during(old.channel, (old.start_ns, old.end_ns))
        if row.id in recordings.present and is_intact(row.id)
    ]
    lost = _long(spans.difference(old.spans, spans.union(span for row in at_hand for span in row.spans)))
    cause = "has changed" if new.url == old.url else f"begins with the same samples as {old.url}"
    for start, end in spans.widened(lost, MINUTE)[:_MOST_COMMANDS]:
        command = shlex.join(["hydrowatch", "remove", old.channel, "--from", iso(start), "--to", iso(end)])
        yield (
            f"{new.url} {cause}, and has no intact sound in place of the earlier minutes from {iso(start)} "
            f"to {iso(end)}. They still count. If they are wrong, run `{command}` with your --db or --kafka, "
            "and replay the file"
        )


def _removals(
    recordings: Recordings, wrong: dict[str, list[Span]], can_reread: Test
) -> tuple[list[Removal], list[RecordedFile]]:
    """Remove the wrong minutes, but for those that also hold sound which could not be read again."""
    removals, reread = [], dict[str, RecordedFile]()
    audio = {recordings.rows[name].channel for name in wrong if recordings.rows[name].track}
    sensors_of_audio = {channel: recordings.sensors.get(channel, []) for channel in audio}
    readable = cache(
        lambda name: name in recordings.present or (name not in wrong and can_reread(recordings.rows[name]))
    )
    by_channel: dict[str, list[Span]] = defaultdict(list)
    for name, found in wrong.items():
        by_channel[recordings.rows[name].channel] += found
    for channel, found in by_channel.items():
        for span in spans.union(found):
            kept = [
                part
                for row in recordings.during(channel, span)
                if not readable(row.id)
                for part in spans.difference(row.spans, wrong.get(row.id, []))
            ]
            for start, end in spans.difference([span], spans.widened(kept, MINUTE)):
                removals += _removal(channel, start, end, sensors_of_audio.get(channel, []))
                reread |= {r.id: r for r in recordings.affected(channel, (start, end)) if readable(r.id)}
    return removals, list(reread.values())


def _removal(channel: str, start_ns: int, end_ns: int, sensors: list[str]) -> list[Removal]:
    """The detections of audio go straight to these sensors, so their removal must take the same way."""
    span: dict[str, Any] = {"start_ns": start_ns, "end_ns": end_ns, "revision": time.time_ns() // 1000}
    direct = [SensorRemoval(sensor=sensor, channel=channel, **span) for sensor in sensors]
    return [Removal(channel=channel, keep_detections=bool(sensors), **span), *direct]
