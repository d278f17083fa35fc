"""Counts what a replay has read and found, for the summary at its end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, get_args

from hydrowatch.core import times
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.detections import Detections, SearchedBlock
from hydrowatch.core.messages.levels import MinuteLevels, Quality
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.runtime.archive.jobs import Outcome

if TYPE_CHECKING:
    from hydrowatch.sources.audio.recorders import Recorder

_MOST_LETTERS = 5
_CODES = {quality: code for code, quality in enumerate(get_args(Quality), 1)}


@dataclass
class Tally:
    problems: dict[str, None] = field(default_factory=dict)
    """Each problem stands once, in the order met."""
    failures: list[str] = field(default_factory=list)
    records: Counter[str] = field(default_factory=Counter)
    refused: list[str] = field(default_factory=list)
    """Why audio files were left out that may well hold good sound."""
    files: set[str] = field(default_factory=set)
    """The files, or a data centre's pieces, that were read and held data."""
    recorders: dict["Recorder", None] = field(default_factory=dict)
    """Those whose audio was measured."""
    skipped: set[str] = field(default_factory=set)
    removed: Counter[str] = field(default_factory=Counter)
    """By channel, how many minutes were taken back because their recordings have been corrected."""
    qualities: dict[tuple[str, int], bytearray] = field(default_factory=dict)
    """By channel and day, this has a code for each minute."""
    health: dict[str, StreamHealth] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)
    absent: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    """By channel, the times for which a data centre has no data."""
    blocks: dict[tuple[str, str], dict[int, tuple[float, Counter[str]]]] = field(default_factory=dict)
    """By site and sensor, the share of each block that was searched, and its calls by type."""
    _letters: Counter[str] = field(default_factory=Counter)
    _skipped_days: set[tuple[str, int]] = field(default_factory=set)

    @property
    def found_data(self) -> bool:
        return bool(self.files or self.skipped or self.records)

    def read(self, outcome: Outcome) -> None:
        self.problems |= dict.fromkeys(outcome.problems)
        self.note(message.heard for message in outcome.messages if isinstance(message, SearchedBlock))
        self.records.update(outcome.records)
        self.files.update(row.url for row in outcome.recorded)
        if outcome.failure and outcome.failure not in self.failures:
            self.failures.append(outcome.failure)
        for channel, (start_ns, end_ns) in outcome.absent.items():
            spans = self.absent.setdefault(channel, [])
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start_ns else start_ns, end_ns))

    def skip(self, remembered: Iterable[RecordedFile]) -> None:
        for row in remembered:
            self.skipped.add(row.url)
            self.problems |= dict.fromkeys(row.problems)
            first, last = (row.start_ns + times.MINUTE) // times.DAY, (row.end_ns - times.MINUTE) // times.DAY
            self._skipped_days.update((row.channel, day) for day in range(first, last + 1))

    def note(self, results: Iterable[Message]) -> list[str]:
        """Count the services' results. Returns the problems of whole channels that they report."""
        problems = []
        for result in results:
            if isinstance(result, MinuteLevels):
                day, into_ns = divmod(result.time_ns, times.DAY)
                if (result.channel, day) not in self.qualities:
                    self.qualities[result.channel, day] = bytearray(times.DAY // times.MINUTE)
                self.qualities[result.channel, day][into_ns // times.MINUTE] = _CODES[result.quality]
            elif isinstance(result, StreamHealth):
                self.health[result.channel] = result
                if result.problem:
                    problems.append(f"{result.channel} gets no levels: {result.problem}")
            elif isinstance(result, Detections) and not result.deleted:
                found = result.coverage, Counter(call.call_type for call in result.calls)
                self.blocks.setdefault((result.site, result.sensor), {})[result.start_ns] = found
                if result.problem:
                    problems.append(f"sensor {result.sensor} of {result.site}: {result.problem}")
            elif isinstance(result, DeadLetter):
                self._note_letter(result)
            elif isinstance(result, Alert):
                self.alerts[result.id] = result
        self.problems |= dict.fromkeys(problems)
        return problems

    def _note_letter(self, letter: DeadLetter) -> None:
        source = letter.origin.partition(" at ")[0]  # a file, or a channel without the minute
        self._letters[source] += 1
        if self._letters[source] <= _MOST_LETTERS:
            self.problems[f"{letter.origin}: {letter.reason}"] = None
        else:
            self.problems[f"{source} has more faults: see `hydrowatch export dead-letters`"] = None

    def minutes(self) -> dict[str, Counter[str]]:
        """Count minutes by channel and quality. A minute that was revised counts once."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for (channel, _), day in self.qualities.items():
            counts[channel].update({quality: n for quality, code in _CODES.items() if (n := day.count(code))})
        return counts

    def missing_days(self) -> Iterator[str]:
        """Name the days without data between days with it, where one of those was read now."""
        read = {slot for slot, day in self.qualities.items() if _holds_data(day)}
        for (channel, before), (same, after) in pairwise(sorted(read | self._skipped_days)):
            if channel == same and after > before + 1 and read & {(channel, before), (channel, after)}:
                first, last = (times.to_datetime(day * times.DAY) for day in (before + 1, after - 1))
                until = f" to {last:%Y-%m-%d} ({last:%Y.%j})" if last > first else ""
                yield f"{channel}: missing day {first:%Y-%m-%d} ({first:%Y.%j}){until}"


def _holds_data(day: bytearray) -> bool:
    """Records that spill over midnight make no day."""
    whole = day.count(0) + day.count(_CODES["low-coverage"]) < len(day)
    return whole and (len(day) - day.count(0) > 1 or not (day[0] or day[-1]))
