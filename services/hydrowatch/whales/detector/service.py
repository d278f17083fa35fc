"""The detector service: one instance per sensor."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.corrections import SensorRemoval
from hydrowatch.core.messages.detections import BLOCK, Detections, SearchedBlock
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.names import channel_name
from hydrowatch.core.service import Context, Service
from hydrowatch.core.state import State
from hydrowatch.core.times import CLOCK_SLACK, DAY, iso
from hydrowatch.waveform.copies import precedence
from hydrowatch.waveform.responses import responses_of
from hydrowatch.waveform.waiting import ResponseWait
from hydrowatch.whales.backlog import BLOCKS_A_DAY, BlockBacklog
from hydrowatch.whales.detector.blocks import Blocks, Contents
from hydrowatch.whales.detector.sensor import Searched, Sensor, decode

log = logging.getLogger(__name__)

_AT_ONCE = 32


def _search_block(
    sensor: Sensor, block: int, contents: dict[str, Contents], now_ns: int, context: Context
) -> Searched | DeadLetter:
    try:
        return sensor.search(block, lambda channel: decode(contents.get(channel)), responses_of(context))
    except MemoryError:
        raise
    except Exception as error:  # one block must not hold up the others
        origin = f"{sensor.site}/{sensor.name} at {iso(block * BLOCK)}"
        log.exception("detector failed on %s", origin)
        return DeadLetter.of("detector", origin, f"internal error: {error!r}", b"", now_ns)


class Detector(Service):
    """A block is searched when it is whole, and then its records are dropped. One with data missing is
    searched after a wait and kept, to be searched again if the rest should come."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings = context.settings.detector
        site_name, _, name = key.partition("/")
        site = settings.sites.get(site_name)
        channels = [channel_name(channel) for channel in site.sensors.get(name, ())] if site else []
        self._sensor = Sensor(site_name, name, channels, site.sought) if site and channels else None
        self._blocks = Blocks(state, channels)
        self._backlog = BlockBacklog(state, settings.wait_s, settings.keep_days)
        self._uncalibrated = state.get("uncalibrated", set[int]) or set()
        self._response_wait = ResponseWait(channels, BLOCK, lambda: (b * BLOCK for b in self._uncalibrated))
        self._replayed = not context.live

    def handle(self, messages: Sequence[Any], now_ns: int) -> list[Message]:
        if isinstance(messages[0], Detections):
            return self._recall(messages)
        if isinstance(messages[0], SensorRemoval):
            return [result for removal in messages for result in self._remove(removal)]
        if not self._sensor:
            raise InputError(f"the sensor {self.key} is not in this detector's settings (detector.sites)")
        searched = [message.heard for message in messages if isinstance(message, SearchedBlock)]
        searched = [heard for heard in searched if heard.start_ns <= now_ns + CLOCK_SLACK]
        for heard in searched:
            self._close(heard.start_ns // BLOCK)
        packets = [message for message in messages if not isinstance(message, SearchedBlock)]
        self._replayed = not self.context.live or all(packet.replayed for packet in packets)
        touched = sorted(self._blocks.add(b"".join(packet.data for packet in packets), now_ns))
        for block in touched:
            self._backlog.touch(block, now_ns)
        whole = [block for block in touched if self._blocks.is_whole(block)]
        return [*searched, *self._search(whole, now_ns)]

    def tick(self, now_ns: int) -> list[Message]:
        for start_ns in self._response_wait.due(responses_of(self.context), _AT_ONCE):
            self._backlog.waiting[start_ns // BLOCK] = 0
        for block in self._backlog.expire(now_ns):
            if block not in self._backlog.waiting and self._blocks.read(block):
                self._close(block)
        return self._search(self._backlog.overdue(now_ns)[:_AT_ONCE], now_ns)

    def finish(self, now_ns: int) -> list[Message]:
        return self._search(sorted(self._backlog.waiting), now_ns)

    def save(self) -> None:
        self._blocks.save()
        self._backlog.save()

    def _recall(self, rows: Sequence[Detections]) -> list[Message]:
        """Note how much of each stored block was searched, so that less of it cannot replace the result."""
        for _, day in groupby(rows, lambda row: row.start_ns // DAY):
            coverage = {row.start_ns // BLOCK: row.coverage for row in day}
            self._note("restored", min(coverage), self._noted("restored", min(coverage)) | coverage)
        return []

    def _remove(self, removal: SensorRemoval) -> list[Message]:
        """Forget each block that a removed span touches, and withdraw its detections."""
        span = range(removal.start_ns // BLOCK, (removal.end_ns - 1) // BLOCK + 1)
        gone = {block for block in self._blocks.held() if block in span}
        for folder in ("closed", "restored", "copies"):
            for first in (int(day) * BLOCKS_A_DAY for day in self.state.names(folder)):
                if span.start - BLOCKS_A_DAY < first < span.stop:
                    noted = self._noted(folder, first)
                    gone |= {block for block in noted if block in span}
                    self._note(folder, first, {block: v for block, v in noted.items() if block not in span})
        for block in gone:
            self._blocks.drop(block)
            self._note_uncalibrated(block, False)
            self._backlog.waiting.pop(block, None)
        site, _, name = self.key.partition("/")
        gone_row = Detections(site=site, sensor=name, start_ns=0, channel=removal.channel, coverage=0)
        return [replace(gone_row, start_ns=block * BLOCK).withdrawn() for block in sorted(gone)]

    def _search(self, blocks: list[int], now_ns: int) -> list[Message]:
        results: list[Message] = []
        if self._sensor:
            # A repeat of part of a finished block must not replace what all of it gave.
            due = [b for b in blocks if self._blocks.is_whole(b) or b not in self._noted("closed", b)]
            for at in range(0, len(due), _AT_ONCE):
                results += self._search_some(self._sensor, due[at : at + _AT_ONCE], now_ns)
        for block in blocks:
            del self._backlog.waiting[block]
        return results

    def _search_some(self, sensor: Sensor, blocks: list[int], now_ns: int) -> Iterable[Message]:
        held, context = [self._blocks.read(block) for block in blocks], self.context
        searches = [partial(_search_block, sensor, *pair, now_ns) for pair in zip(blocks, held, strict=True)]
        outcomes = context.map([*searches]) if context.map else (search(context) for search in searches)
        for block, contents, outcome in zip(blocks, held, outcomes, strict=True):
            if isinstance(outcome, DeadLetter):
                yield outcome
                continue
            copy, standing = (*outcome.copy, self._replayed), self._noted("copies", block).get(block)
            if standing and precedence(1, *copy) < precedence(1, *standing):
                self._blocks.drop(block)
                continue
            awaits_response = self.context.live and not outcome.calibrated
            self._note_uncalibrated(block, awaits_response)
            if self._blocks.is_whole(block) and outcome.intact and not awaits_response:
                self._note("copies", block, self._noted("copies", block) | {block: copy})
                self._close(block)
            else:
                self._blocks.drop_repeats(block, contents)
            if outcome.heard and outcome.heard.coverage >= self._noted("restored", block).get(block, 0):
                yield outcome.heard

    def _noted(self, folder: str, block: int) -> dict[int, Any]:
        """Return what is noted of the blocks of this block's day.

        ``closed`` lists the finished blocks. ``copies`` has the rank of the recording that each was searched
        in, and ``restored`` the coverage of each stored result that a rebuild gave back.
        """
        noted: Any = self.state.get(f"{folder}/{block // BLOCKS_A_DAY}", object) or {}
        return dict.fromkeys(noted) if folder == "closed" else noted

    def _note(self, folder: str, block: int, noted: dict[int, Any]) -> None:
        self.state.put(f"{folder}/{block // BLOCKS_A_DAY}", sorted(noted) if folder == "closed" else noted)

    def _note_uncalibrated(self, block: int, awaits: bool) -> None:
        if awaits != (block in self._uncalibrated):
            self._uncalibrated ^= {block}
            self.state.put("uncalibrated", sorted(self._uncalibrated))

    def _close(self, block: int) -> None:
        self._blocks.drop(block)
        self._note_uncalibrated(block, False)
        self._note("closed", block, self._noted("closed", block) | {block: None})
