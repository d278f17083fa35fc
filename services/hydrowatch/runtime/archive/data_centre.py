"""Jobs that fetch one channel's records from an FDSN data centre, a day or less at a time."""

import io
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

from hydrowatch.core import times
from hydrowatch.core.download import DownloadError, UnreachableError
from hydrowatch.core.errors import InputError
from hydrowatch.core.service import Context
from hydrowatch.core.storage import File
from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND
from hydrowatch.runtime.archive.jobs import Job, Outcome
from hydrowatch.runtime.archive.miniseed import measure_chunks
from hydrowatch.sources.fdsn import DataCentre, full_pattern
from hydrowatch.sources.files import plain_chunks
from hydrowatch.waveform import records
from hydrowatch.waveform.responses import Responses, parse_inventory, responses_of

_LENGTHS_NS = (DAY, 6 * HOUR, HOUR, 10 * MINUTE, MINUTE)
_MOST_SAMPLES = 25_000_000
_LATE_NS = 90 * DAY
"""A gap may still be filled for this long, as some observatories release withheld data months late."""


@dataclass(frozen=True)
class Piece:
    centre: DataCentre
    channel: str
    start_ns: int
    end_ns: int
    files: tuple[File, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.channel} from {times.iso(self.start_ns)} to {times.iso(self.end_ns)}"

    @property
    def recipe(self) -> str:
        return f"{self.centre.url} {self.name}"

    def run(self, context: Context) -> Iterator[Outcome]:
        now_ns, spans = time.time_ns(), [(self.start_ns, self.start_ns)]
        try:
            for data in self.centre.records(self.channel, self.start_ns, min(self.end_ns, now_ns)):
                table = records.with_samples(records.scan(data))
                spans += table[["start_ns", "end_ns"]].tolist()
                chunks = plain_chunks(io.BytesIO(data), self.name)
                yield from measure_chunks(((self.name, chunk) for chunk in chunks), context)
        except DownloadError as error:
            yield Outcome(failure=f"{self.name}: {error}", unreachable=isinstance(error, UnreachableError))
            return
        gaps = any(b[0] - a[1] > SECOND for a, b in pairwise([*spans, (self.end_ns, self.end_ns)]))
        if len(spans) == 1:
            yield Outcome(absent={self.channel: (self.start_ns, self.end_ns)}, provisional=True)
        elif gaps and self.end_ns > now_ns - _LATE_NS:
            yield Outcome(provisional=True)


def pieces(context: Context, url: str, patterns: list[str], start_ns: int, end_ns: int | None) -> list[Job]:
    """List the pieces in time order. Without an inventory, the centre's responses go into the context."""
    settings, now_ns = context.settings, time.time_ns()
    centre, patterns = DataCentre.at(url, settings.archive), [full_pattern(pattern) for pattern in patterns]
    until_ns = min(end_ns or now_ns, now_ns)
    if start_ns >= until_ns:
        raise InputError("--from must lie before --to, and in the past")
    if not settings.inventory:
        context.responses = _responses(centre, patterns, start_ns, until_ns, context)
    responses = responses_of(context)
    found: dict[Piece, None] = {}
    for pattern in patterns:
        matching = [
            piece
            for channel in responses.channels()
            if _matches(channel, pattern)
            and (responses.is_hydrophone(channel) or channel in settings.detector.channels)
            for piece in _cut(centre, channel, responses, start_ns, end_ns or times.LATEST, until_ns)
        ]
        if not matching:
            source = "the inventory" if settings.inventory else centre.url
            raise InputError(f"{source} lists no hydrophone that matches {pattern} in this time")
        found |= dict.fromkeys(matching)
    in_order = sorted(found, key=lambda piece: (piece.start_ns, piece.channel))
    return [*in_order]


def _responses(
    centre: DataCentre, patterns: list[str], start_ns: int, end_ns: int, context: Context
) -> Responses:
    try:
        replies = [centre.station_xml(pattern, start_ns, end_ns) for pattern in patterns]
        inventories = [
            parse_inventory(io.BytesIO(reply), centre.url) for reply in replies if reply is not None
        ]
    except (DownloadError, InputError) as error:
        raise InputError(f"{error}. If the centre has no station service, add --inventory") from None
    return Responses(inventories, context.settings.levels)


def _matches(channel: str, pattern: str) -> bool:
    return all(map(fnmatchcase, channel.split("."), pattern.split(".")))


def _cut(
    centre: DataCentre, channel: str, responses: Responses, start_ns: int, end_ns: int, until_ns: int
) -> Iterator[Piece]:
    """Cut the channel's epochs on a fixed grid, so that a later replay finds the same pieces."""
    epochs = responses.described(channel)
    rate_hz = max(float(epoch.sample_rate or 0) for epoch in epochs)
    length_ns = next((ns for ns in _LENGTHS_NS if rate_hz * ns / SECOND <= _MOST_SAMPLES), MINUTE)
    for epoch in epochs:
        first_ns = max(start_ns, epoch.start_date.ns if epoch.start_date else 0)
        last_ns = min(until_ns, epoch.end_date.ns if epoch.end_date else until_ns)
        for at_ns in range(first_ns - first_ns % length_ns, last_ns, length_ns) if first_ns < last_ns else ():
            yield Piece(centre, channel, max(at_ns, start_ns), min(at_ns + length_ns, end_ns))
