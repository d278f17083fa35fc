"""Jobs that fetch one channel's records from an FDSN data centre, a day or less at a time."""

import io
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http import HTTPStatus
from itertools import pairwise

from hydrowatch.core import times
from hydrowatch.core.download import DownloadError, UnreachableError, without_secrets
from hydrowatch.core.errors import InputError
from hydrowatch.core.service import Context
from hydrowatch.core.storage import File
from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND
from hydrowatch.runtime.archive.jobs import Outcome
from hydrowatch.runtime.archive.miniseed import measure_chunks
from hydrowatch.sources.fdsn import REFUSALS, DataCentre, full_pattern
from hydrowatch.sources.files import plain_chunks
from hydrowatch.waveform import records
from hydrowatch.waveform.responses import Responses, parse_inventory, responses_of

_LENGTHS_NS = (DAY, 6 * HOUR, HOUR, 10 * MINUTE, MINUTE)
_MOST_SAMPLES = 25_000_000
_LOG_IN = "It needs a login: set archive.username and archive.password, or archive.token_file"
_LATE_NS = 90 * DAY
"""A gap may still be filled for this long, as some observatories release withheld data months late."""


@dataclass(frozen=True)
class Piece:
    centre: DataCentre
    channel: str
    start_ns: int
    end_ns: int
    spelling: str
    """The channel as the centre spells it."""
    closed: bool = field(compare=False)
    """The inventory says that the channel is restricted at this time."""

    @property
    def name(self) -> str:
        return f"{self.channel} from {times.iso(self.start_ns)} to {times.iso(self.end_ns)}"

    @property
    def file(self) -> File:
        """What a replay remembers it by."""
        return File(f"{without_secrets(self.centre.url)} {self.name}", 0, "", self.name)

    def run(self, context: Context) -> Iterator[Outcome]:
        yield from self._fetch(context)
        self.centre.wait_for_turn()  # The next piece may run in another process, which cannot know.

    def _fetch(self, context: Context) -> Iterator[Outcome]:
        now_ns, spans = time.time_ns(), [(self.start_ns, self.start_ns)]
        try:
            for data in self.centre.records(self.spelling, self.start_ns, min(self.end_ns, now_ns)):
                table = records.with_samples(records.scan(data))
                spans += table[["start_ns", "end_ns"]].tolist()
                chunks = plain_chunks(io.BytesIO(data), self.name)
                yield from measure_chunks(((self.file, chunk) for chunk in chunks), context)
        except DownloadError as error:
            failure = self._refusal(error.status) if error.status in REFUSALS else f"{self.name}: {error}"
            yield Outcome(failure=failure, unreachable=isinstance(error, UnreachableError))
            return
        gaps = any(b[0] - a[1] > SECOND for a, b in pairwise([*spans, (self.end_ns, self.end_ns)]))
        if len(spans) == 1:
            hidden = [f"{self.channel} is restricted. {_LOG_IN}"] * (self.closed and not self.centre.login)
            yield Outcome(
                absent={self.channel: (self.start_ns, self.end_ns)}, problems=hidden, provisional=True
            )
        elif gaps and self.end_ns > now_ns - _LATE_NS:
            yield Outcome(provisional=True)

    def _refusal(self, status: int | None) -> str:
        """Say that access was denied. No time is named, so all of a channel's pieces give one message."""
        advice = "The login gives no access to it, or has expired" if self.centre.login else _LOG_IN
        return f"{self.channel} is restricted at {self.centre.url} (status {status}). {advice}"


def pieces(context: Context, url: str, patterns: list[str], start_ns: int, end_ns: int | None) -> list[Piece]:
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
    first = in_order[0]
    if centre.login and centre.refusal(first.spelling, first.start_ns) == HTTPStatus.UNAUTHORIZED:
        raise InputError(f"{centre.url} does not take the login (status 401)")
    centre.wait_for_turn()
    return in_order


def _responses(
    centre: DataCentre, patterns: list[str], start_ns: int, end_ns: int, context: Context
) -> Responses:
    try:
        replies = [reply for pattern in patterns for reply in centre.station_xml(pattern, start_ns, end_ns)]
        inventories = [parse_inventory(io.BytesIO(reply), centre.url) for reply in replies]
    except (DownloadError, InputError) as error:
        raise InputError(f"{error}. If the centre has no station service, add --inventory") from None
    return Responses(inventories, context.settings.levels)


def _matches(channel: str, pattern: str) -> bool:
    return all(map(fnmatchcase, channel.split("."), pattern.upper().split(".")))


def _cut(
    centre: DataCentre, channel: str, responses: Responses, start_ns: int, end_ns: int, until_ns: int
) -> Iterator[Piece]:
    """Cut the channel's epochs on a fixed grid, so that a later replay finds the same pieces."""
    epochs, spelling = responses.described(channel), responses.spellings.get(channel, channel)
    rate_hz = max(float(epoch.sample_rate or 0) for epoch in epochs)
    length_ns = next((ns for ns in _LENGTHS_NS if rate_hz * ns / SECOND <= _MOST_SAMPLES), MINUTE)
    for epoch in epochs:
        first_ns = max(start_ns, epoch.start_date.ns if epoch.start_date else 0)
        last_ns = min(until_ns, epoch.end_date.ns if epoch.end_date else until_ns)
        grid = range(first_ns - first_ns % length_ns, last_ns, length_ns) if first_ns < last_ns else range(0)
        closed = epoch.restricted_status == "closed"
        if len(grid) > 1 and closed and not centre.login and centre.refusal(spelling, first_ns):
            grid = grid[:1]  # One piece is enough to report the refusal.
        for at_ns in grid:
            yield Piece(
                centre, channel, max(at_ns, start_ns), min(at_ns + length_ns, end_ns), spelling, closed
            )
