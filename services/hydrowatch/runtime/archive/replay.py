"""Files through the embedded runner, with a tally of what happened."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import get_args

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.levels import MinuteLevels, Quality
from hydrowatch.core.messages.stream import DeadLetter, Packet, StreamHealth
from hydrowatch.core.service import Context
from hydrowatch.noise.levels.batches import measure_ahead
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.sources.files import CHUNK_BYTES, Chunk, read_chunks

_COMMIT_EVERY_S = 2.0
_COMMIT_EVERY_BYTES = 2**26
_MOST_LETTERS = 5
_CODES = {quality: code for code, quality in enumerate(get_args(Quality), 1)}


@dataclass
class Tally:
    problems: dict[str, None] = field(default_factory=dict)
    """In the order met, each once."""
    records: Counter[str] = field(default_factory=Counter)
    qualities: dict[tuple[str, int], bytearray] = field(default_factory=dict)
    """By channel and day, a code for each minute."""
    health: dict[str, StreamHealth] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)
    _letters: Counter[str] = field(default_factory=Counter)

    def read(self, chunk: Chunk) -> None:
        self.problems |= dict.fromkeys(chunk.problems)
        for packet, table in zip(chunk.packets, chunk.tables, strict=True):
            self.records[packet.channel] += len(table)

    def note(self, results: Iterable[Message]) -> None:
        for result in results:
            if isinstance(result, MinuteLevels):
                day, into_ns = divmod(result.time_ns, times.DAY)
                if (result.channel, day) not in self.qualities:
                    self.qualities[result.channel, day] = bytearray(times.DAY // times.MINUTE)
                self.qualities[result.channel, day][into_ns // times.MINUTE] = _CODES[result.quality]
            elif isinstance(result, StreamHealth):
                self.health[result.channel] = result
                if result.problem:
                    self.problems[f"{result.channel} gets no levels: {result.problem}"] = None
            elif isinstance(result, Detections) and result.problem:
                self.problems[f"sensor {result.sensor} of {result.site}: {result.problem}"] = None
            elif isinstance(result, DeadLetter):
                self._note_letter(result)
            elif isinstance(result, Alert):
                self.alerts[result.id] = result

    def _note_letter(self, letter: DeadLetter) -> None:
        source = letter.origin.partition(" at ")[0]  # a file, or a channel without the minute
        self._letters[source] += 1
        if self._letters[source] <= _MOST_LETTERS:
            self.problems[f"{letter.origin}: {letter.reason}"] = None
        else:
            self.problems[f"{source} has more faults: see `hydrowatch export dead-letters`"] = None

    def minutes(self) -> dict[str, Counter[str]]:
        """By channel and quality. A minute that was revised counts once."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for (channel, _), day in self.qualities.items():
            counts[channel].update({quality: n for quality, code in _CODES.items() if (n := day.count(code))})
        return counts

    def missing_days(self) -> Iterator[str]:
        """Days without data between days with it. Records that spill over midnight make no day."""
        days = sorted(slot for slot, day in self.qualities.items() if _holds_data(day))
        for (channel, before), (same, after) in pairwise(days):
            if channel == same and after > before + 1:
                first, last = (times.to_datetime(day * times.DAY) for day in (before + 1, after - 1))
                until = f" to {last:%Y-%m-%d} ({last:%Y.%j})" if last > first else ""
                yield f"{channel}: missing day {first:%Y-%m-%d} ({first:%Y.%j}){until}"


def _holds_data(day: bytearray) -> bool:
    return day.count(0) + day.count(_CODES["low-coverage"]) < len(day) and len(day) - day.count(0) > 1


def replay(
    settings: Settings, files: list[Path], jobs: int = 1, advance: Callable[[int], None] = lambda size: None
) -> Tally:
    """Commits as it goes. Every result is an upsert, so a replay can be interrupted and repeated."""
    tally = Tally()
    with ExitStack() as stack:
        context = Context(settings)
        batches: Iterator[tuple[list[Chunk], list[Packet]]] = (
            (batch, _packets(batch)) for batch in _batches(files)
        )
        if jobs > 1:
            pool = ThreadPoolExecutor(jobs)
            stack.callback(pool.shutdown, cancel_futures=True)
            context.map, batches = pool.map, _measured_ahead(_batches(files), context, pool, jobs)
        _ = context.responses  # an unreadable inventory stops the replay before it touches the database
        pipeline = stack.enter_context(open_pipeline(context))
        committed_s, uncommitted = time.monotonic(), 0
        for batch, packets in batches:
            for chunk in batch:
                tally.read(chunk)
            tally.note(pipeline.push(packets))
            size = sum(chunk.size for chunk in batch)
            uncommitted += size
            if uncommitted > _COMMIT_EVERY_BYTES or time.monotonic() - committed_s > _COMMIT_EVERY_S:
                pipeline.commit()
                committed_s, uncommitted = time.monotonic(), 0
            advance(size)
        tally.note(pipeline.finish())
        pipeline.commit()
    return tally


def _batches(files: list[Path]) -> Iterator[list[Chunk]]:
    """Small files are taken together."""
    batch, size = [], 0
    for chunk in (chunk for file in files for chunk in read_chunks(file)):
        batch.append(chunk)
        if (size := size + chunk.size) >= CHUNK_BYTES // 2:
            yield batch
            batch, size = [], 0
    yield batch


def _packets(batch: list[Chunk]) -> list[Packet]:
    return [packet for chunk in batch for packet in chunk.packets]


def _measured_ahead(
    batches: Iterator[list[Chunk]], context: Context, pool: ThreadPoolExecutor, jobs: int
) -> Iterator[tuple[list[Chunk], list[Packet]]]:
    """The pool decodes and transforms the coming batches while the services and the store take this one."""

    def work(batch: list[Chunk]) -> tuple[list[Chunk], list[Packet]]:
        channels = defaultdict(list)
        for packet in _packets(batch):
            channels[packet.channel].append(packet)
        try:
            return batch, [
                p for packets in channels.values() for p in measure_ahead(packets, context, time.time_ns())
            ]
        except Exception:  # the service will meet the same fault, and confine it to its packet
            return batch, _packets(batch)

    coming = deque(pool.submit(work, batch) for batch in islice(batches, jobs + 1))
    while coming:
        coming.extend(pool.submit(work, batch) for batch in islice(batches, 1))
        yield coming.popleft().result()
