"""Files through the embedded runner, with a tally of what happened."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import get_args

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.levels import MinuteLevels, Quality
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.core.service import Context
from hydrowatch.noise.levels.job import measure_stretch
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.sources.files import CHUNK_BYTES, Chunk, read_chunks
from hydrowatch.waveform.responses import Responses, responses_of
from hydrowatch.whales.detector.router import route

_COMMIT_EVERY_S = 2.0
_COMMIT_EVERY_BYTES = 2**26
_MOST_LETTERS = 5
_CODES = {quality: code for code, quality in enumerate(get_args(Quality), 1)}

_Work = tuple[list[Chunk], list[Message]]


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
        responses = responses_of(context)  # an unreadable inventory stops it before it touches the database
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        work = partial(_measure, responses=responses, settings=settings)
        batches = _ahead(work, _batches(files), pool, jobs) if jobs > 1 else map(work, _batches(files))
        context.map = pool.map if jobs > 1 else map
        pipeline = stack.enter_context(open_pipeline(context))
        committed_s, uncommitted = time.monotonic(), 0
        for batch, messages in batches:
            for chunk in batch:
                tally.read(chunk)
            tally.note(pipeline.push(messages))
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


def _measure(batch: list[Chunk], responses: Responses, settings: Settings) -> _Work:
    """Measure each channel's stretch. Only the detector's channels go on as records too."""
    channels = defaultdict(list)
    for packet in (packet for chunk in batch for packet in chunk.packets):
        channels[packet.channel].append(packet)
    messages: list[Message] = []
    for channel, packets in channels.items():
        try:
            messages.append(measure_stretch(channel, packets, responses, settings.levels, time.time_ns()))
            messages += route(channel, packets, settings)
        except Exception:  # the service will meet the same fault, and confine it to its packet
            messages += packets
    return batch, messages


def _ahead(
    work: Callable[[list[Chunk]], _Work], batches: Iterator[list[Chunk]], pool: ThreadPoolExecutor, jobs: int
) -> Iterator[_Work]:
    """Let the pool measure the coming batches while the services and the store take this one."""
    coming = deque(pool.submit(work, batch) for batch in islice(batches, jobs + 1))
    while coming:
        coming.extend(pool.submit(work, batch) for batch in islice(batches, 1))
        yield coming.popleft().result()
