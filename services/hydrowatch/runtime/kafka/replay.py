"""``replay --kafka``: recordings onto the bus, at full speed or paced by their own times."""

import heapq
import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import wire
from hydrowatch.core.messages.checkpoints import StatePart
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.storage import File
from hydrowatch.runtime.kafka.client import TIMEOUT_S, Bus, connect
from hydrowatch.runtime.kafka.fetcher import Fetcher
from hydrowatch.runtime.kafka.publisher import REPLAY_HEADER, Publisher
from hydrowatch.runtime.kafka.topics import SOURCE
from hydrowatch.sources import files, split
from hydrowatch.waveform import records

_STEP_S = 0.25
"""In a paced replay, a channel's records of this much wall time travel together."""
_LONGEST_WAIT_S = 2
"""A paced replay skips over time without any data."""
_READ_BYTES = 256 << 20
_AHEAD_BYTES = 32 << 20
_OVERHEAD_BYTES = 500
_RECENT_RECORDS = 200


@dataclass
class Sent:
    records: int = 0
    problems: list[str] = field(default_factory=list)


class _Portion(NamedTuple):
    start_ns: int
    end_ns: int
    records: int
    packet: Packet


def replay_to_bus(settings: Settings, miniseed: Iterable[File], speed: float | None = None) -> Sent:
    """Send recordings, and wait until the bus has them. A header keeps them from counting as live."""
    found, sent = files.in_time_order(miniseed), Sent()
    with connect(settings.kafka) as bus:
        publisher = Publisher(bus)
        portions = _marking_ends(_in_time_order(found, speed or math.inf, sent.problems))
        due, reached_ns = time.monotonic(), 0
        for portion, last in portions:
            reached_ns = reached_ns or portion.start_ns
            if speed and portion.end_ns > reached_ns:
                empty_s = min(max(0, portion.start_ns - reached_ns) / 1e9 / speed, _LONGEST_WAIT_S)
                due += empty_s + (portion.end_ns - max(reached_ns, portion.start_ns)) / 1e9 / speed
                reached_ns = portion.end_ns
                time.sleep(max(0, due - time.monotonic()))
            publisher.send(portion.packet, last=last)
            sent.records += portion.records
        publisher.flush()
    return sent


def refuse_if_live(settings: Settings) -> None:
    with connect(settings.kafka) as bus:
        if _is_live(bus):
            raise InputError(
                f"the topics {settings.kafka.prefix}* carry a live feed. For a backtest, give this replay "
                f"and its own services another --prefix and database. To add to live results, use --backfill"
            )


def _is_live(bus: Bus) -> bool:
    """Whether a source of ours has fed these topics, or another feeder lately sent data of its own day."""
    if any(topic.startswith(f"{StatePart.topic}.{SOURCE}") for topic in bus.topics.existing()):
        return True
    fetcher, places = Fetcher(bus), bus.topics.partitions(Packet.topic)
    starts, ends = bus.starts(places), bus.ends(places)
    for place in (place for place in places if ends[place] > starts[place]):
        fetched = fetcher.fetch({place: max(starts[place], ends[place] - _RECENT_RECORDS)}, TIMEOUT_S)
        for record in fetched[place].records if fetched else []:
            if REPLAY_HEADER not in dict(record.headers):
                ages_ns = record.timestamp * 1_000_000 - records.scan(record.value or b"")["end_ns"]
                if (abs(ages_ns) < times.DAY).any():
                    return True
    return False


def _in_time_order(found: list[File], speed: float, problems: list[str]) -> Iterator[_Portion]:
    """Yield the portions file by file at full speed, and otherwise merged by time across the files."""
    if speed == math.inf:
        yield from (
            portion for file in found for portion in _portions(file, files.CHUNK_BYTES, speed, problems)
        )
        return
    chunk_bytes = min(files.CHUNK_BYTES, max(split.PACKET_BYTES, _READ_BYTES // max(1, len(found))))
    heap: list[tuple[int, int, _Portion, Iterator[_Portion]]] = []

    def until(time_ns: float) -> Iterator[_Portion]:
        while heap and heap[0][0] <= time_ns:
            _, number, portion, rest = heapq.heappop(heap)
            yield portion
            if following := next(rest, None):
                heapq.heappush(heap, (following.end_ns, number, following, rest))

    for number, file in enumerate(found):
        rest = _portions(file, chunk_bytes, speed, problems)
        if first := next(rest, None):
            yield from until(first.start_ns)
            heapq.heappush(heap, (first.end_ns, number, first, rest))
    yield from until(math.inf)


def _portions(file: File, chunk_bytes: int, speed: float, problems: list[str]) -> Iterator[_Portion]:
    for chunk in files.read_chunks(file, chunk_bytes):
        problems += chunk.problems
        cut = [_cut(packet, speed, problems) for packet in chunk.packets]
        yield from heapq.merge(*cut, key=attrgetter("end_ns"))


def _cut(packet: Packet, speed: float, problems: list[str]) -> Iterator[_Portion]:
    table = records.scan(packet.data)
    steps = np.floor(table["end_ns"] / (_STEP_S * speed * 1e9))
    for rows in split.fitting(table, np.diff(steps) != 0):
        data = records.gather(packet.data, rows)
        try:
            wire.check_size(data)
        except InputError as error:
            problems.append(f"{packet.origin}: {error}")
            continue
        part = Packet(channel=packet.channel, data=data, replayed=True)
        yield _Portion(int(rows["start_ns"][0]), int(rows["end_ns"][-1]), len(rows), part)


def _marking_ends(portions: Iterator[_Portion]) -> Iterator[tuple[_Portion, bool]]:
    """Yield each portion with whether it seems to be the last of its channel.

    If more of the channel follows after all, its last minute is published again.
    """
    ahead: deque[_Portion] = deque()
    counts: Counter[str] = Counter()
    size = 0
    while True:
        while size < _AHEAD_BYTES and (portion := next(portions, None)):
            ahead.append(portion)
            counts[portion.packet.channel] += 1
            size += len(portion.packet.data) + _OVERHEAD_BYTES
        if not ahead:
            return
        portion = ahead.popleft()
        counts[portion.packet.channel] -= 1
        size -= len(portion.packet.data) + _OVERHEAD_BYTES
        yield portion, not counts[portion.packet.channel]
