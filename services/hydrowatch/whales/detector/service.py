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
from hydrowatch.core.times import iso
from hydrowatch.waveform.copies import precedence
from hydrowatch.waveform.responses import responses_of
from hydrowatch.waveform.waiting import ResponseWait
from hydrowatch.whales.backlog import BLOCKS_A_DAY, Backlog
from hydrowatch.whales.detector.blocks import Blocks, Contents
from hydrowatch.whales.detector.sensor import Outcome, Sensor, decode

log = logging.getLogger(__name__)

_AT_ONCE = 32


def _search_block(
    sensor: Sensor, block: int, contents: dict[str, Contents], now_ns: int, context: Context
) -> Outcome | DeadLetter:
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
        self._backlog = Backlog(state, settings.wait_s, settings.keep_days)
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
        for heard in searched:
            self._close(heard.start_ns // BLOCK)
        packets = [message for message in messages if not isinstance(message, SearchedBlock)]
        self._replayed = not self.context.live or all(packet.replayed for packet in packets)
        touched = sorted(self._blocks.add(b"".join(packet.data for packet in packets), now_ns))
        for block in touched:
            self._backlog.touch(block, now_ns)
        return [
            *searched,
            *self._search([block for block in touched if self._blocks.is_whole(block)], now_ns),
        ]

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
        for day, stored in groupby(rows, lambda row: row.start_ns // BLOCK // BLOCKS_A_DAY):
            coverage = {row.start_ns // BLOCK: row.coverage for row in stored}
            self.state.put(f"restored/{day}", self._restored(day) | coverage)
        return []

    def _remove(self, removal: SensorRemoval) -> list[Message]:
        """Forget each block that a removed span touches, and withdraw its detections."""
        span = range(removal.start_ns // BLOCK, (removal.end_ns - 1) // BLOCK + 1)
        gone = {block for block in self._blocks.held() if block in span}
        for folder in ("closed", "restored", "copies"):
            for day in map(int, self.state.names(folder)):
                if span.start // BLOCKS_A_DAY <= day <= span.stop // BLOCKS_A_DAY:
                    known: Any = self.state.get(f"{folder}/{day}", object)
                    gone |= {block for block in known if block in span}
                    kept = [block for block in known if block not in span]
                    self.state.put(
                        f"{folder}/{day}", kept if folder == "closed" else {b: known[b] for b in kept}
                    )
        for block in gone:
            self._blocks.drop(block)
            self._note_uncalibrated(block, False)
            self._backlog.waiting.pop(block, None)
        site, _, name = self.key.partition("/")
        empty = Detections(
            site=site, sensor=name, start_ns=0, channel=removal.channel, coverage=0
        ).withdrawn()
        return [replace(empty, start_ns=block * BLOCK) for block in sorted(gone)]

    def _search(self, blocks: list[int], now_ns: int) -> list[Message]:
        results: list[Message] = []
        if self._sensor:
            # A repeat of part of a finished block must not replace what all of it gave.
            due = [block for block in blocks if self._blocks.is_whole(block) or not self._is_closed(block)]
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
            if self._loses(block, outcome):
                self._blocks.drop(block)
                continue
            awaits_response = self.context.live and not outcome.calibrated
            self._note_uncalibrated(block, awaits_response)
            if self._blocks.is_whole(block) and outcome.intact and not awaits_response:
                self._close(block, (*outcome.copy, self._replayed))
            else:
                self._blocks.drop_repeats(block, contents)
            if outcome.heard and outcome.heard.coverage >= self._restored(block // BLOCKS_A_DAY).get(
                block, 0
            ):
                yield outcome.heard

    def _loses(self, block: int, outcome: Outcome) -> bool:
        """Tell whether the block was already searched in another recording, which outranks this one."""
        standing = self._copies(block).get(block)
        return standing is not None and precedence(1, *outcome.copy, self._replayed) < precedence(
            1, *standing
        )

    def _restored(self, day: int) -> dict[int, float]:
        return self.state.get(f"restored/{day}", dict[int, float]) or {}

    def _copies(self, block: int) -> dict[int, tuple[Any, ...]]:
        return self.state.get(f"copies/{block // BLOCKS_A_DAY}", dict[int, tuple[Any, ...]]) or {}

    def _note_uncalibrated(self, block: int, awaits: bool) -> None:
        if awaits != (block in self._uncalibrated):
            self._uncalibrated ^= {block}
            self.state.put("uncalibrated", sorted(self._uncalibrated))

    def _is_closed(self, block: int) -> bool:
        return block in self._closed(block)

    def _closed(self, block: int) -> list[int]:
        return self.state.get(f"closed/{block // BLOCKS_A_DAY}", list[int]) or []

    def _close(self, block: int, copy: tuple[int, ...] | None = None) -> None:
        if copy:
            self.state.put(f"copies/{block // BLOCKS_A_DAY}", self._copies(block) | {block: copy})
        self._blocks.drop(block)
        self._note_uncalibrated(block, False)
        self.state.put(f"closed/{block // BLOCKS_A_DAY}", sorted({block, *self._closed(block)}))
