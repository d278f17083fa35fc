"""The levels service: it publishes one channel's minutes, and holds the records of those not yet whole.

All input becomes a ``MeasuredStretch``, here or in a job elsewhere. Its finished minutes are published.
Its leftover records are joined with those held, so a late record simply redoes its minute.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hydrowatch.core import times
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.corrections import Removal, RemovedMinutes
from hydrowatch.core.messages.incidents import Event, Position, retired_from
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.core.messages.stretches import FinishedMinute, MeasuredStretch, Run
from hydrowatch.core.service import Context, Service
from hydrowatch.core.state import State
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.noise.levels.feed import AHEAD_NS
from hydrowatch.noise.levels.health import Health
from hydrowatch.noise.levels.held import HeldRecords, Worth
from hydrowatch.noise.levels.job import measure_stretch
from hydrowatch.noise.levels.minutes import measure_records, slowest_rate_hz
from hydrowatch.noise.levels.published import PublishedMinutes
from hydrowatch.noise.levels.recalibration import note_responses
from hydrowatch.noise.levels.unused import UnusedMinutes
from hydrowatch.noise.retention import Retention
from hydrowatch.waveform import copies, records, timeline
from hydrowatch.waveform.copies import Beginnings
from hydrowatch.waveform.responses import responses_of
from hydrowatch.waveform.vetting import damage_letters
from hydrowatch.waveform.waiting import ResponseWait

PASSED_NS = 2 * MINUTE
"""An incomplete minute is due once data has come that is this much newer than its end."""
_REPLAY_ROOM = 8
"""Until its last file is read, a replay may keep this many times more of its incomplete minutes."""
_MOST_OPEN = 30
_REDONE_PER_TICK = 120
_SMALL_BYTES = 2**16
_NEARLY_WHOLE = 0.9


class _Open(Struct):
    """The records of a minute that is not yet due."""

    parts: list[bytes]
    end_ns: int
    touched_ns: int
    began_ns: Beginnings = {}


class _Stream(Struct):
    open: dict[int, _Open] = {}
    source: int = 0
    """The hash of the channel's codes in a record."""
    runs: list[Run] = []
    """The runs that grew last, the latest at the end."""


class Levels(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._settings = context.settings.levels
        self._stream = state.get("stream", _Stream) or _Stream()
        self._published = PublishedMinutes(state, self._settings, Retention(key, state, context))
        self._held = HeldRecords(state)
        self._health = Health(key, state, context.settings)
        self._health.retired_ns = retired_from(self.rows.read(Event, key))
        self._unused = UnusedMinutes(state)
        self._response_wait = ResponseWait([key], MINUTE, self._held.uncalibrated)
        self._placed_by: object = None
        self._noted: object = None
        self._fed = False
        self._replayed, self._unsaved = not context.live, False

    def handle(self, messages: Sequence[Any], now_ns: int) -> list[Message]:
        self._unsaved = True
        if isinstance(messages[0], Removal):
            return [result for removal in messages for result in self._remove(removal, now_ns)]
        if isinstance(messages[0], Event):
            self._health.retired_ns = retired_from(self.rows.read(Event, self.key))
            others = [message for message in messages if not isinstance(message, Event)]
            return self.handle(others, now_ns) if others else self._health.report(now_ns, self.context.live)
        if not isinstance(messages[0], Packet | MeasuredStretch):  # A rebuild gives back what was stored.
            for minute in (row for row in messages if isinstance(row, MinuteLevels)):
                self._published.recall(minute)
            self._health.recall(messages, now_ns)
            return []
        self._fed = True
        self._replayed = not self.context.live or (messages[0].replayed and all(m.replayed for m in messages))
        packets = [message for message in messages if type(message) is Packet]
        if len(packets) == len(messages) and (results := self._append(packets, now_ns)) is not None:
            return results
        stretches = [message for message in messages if isinstance(message, MeasuredStretch)]
        if packets:
            responses = responses_of(self.context)
            stretches.append(measure_stretch(self.key, packets, responses, self._settings, now_ns))
        results = [result for stretch in stretches for result in self._take(stretch, now_ns)]
        results += self._note_responses(now_ns)
        return results + self._health.report(now_ns, self.context.live, force=bool(results))

    def tick(self, now_ns: int) -> list[Message]:
        since_ns = now_ns - self._settings.wait_s * SECOND
        waited = [minute_ns for minute_ns, held in self._stream.open.items() if held.touched_ns <= since_ns]
        calibrated = self._response_wait.due(responses_of(self.context), _REDONE_PER_TICK)
        results = self._close(waited + calibrated, now_ns)
        self._unsaved |= self._published.drop_old(now_ns)
        self._health.waited(now_ns)
        results += self._note_responses(now_ns)
        return results + self._health.report(now_ns, self.context.live, force=bool(results))

    def finish(self, now_ns: int) -> list[Message]:
        # A command such as `remove` has no responses, and leaves the open minutes of a stopped `run` alone.
        can_measure = self._fed or self.context.settings.inventory
        results = self._close(list(self._stream.open) if can_measure else [], now_ns)
        self._unsaved |= self._published.drop_old(now_ns)
        self._trim()
        return results + self._health.report(now_ns, self.context.live, force=True)

    def save(self) -> None:
        if self._unsaved:
            self._trim(1 if self.context.live else _REPLAY_ROOM)
            self.state.put("stream", self._stream)
            self._published.save()
            self._health.save()
            self._unused.save()
            self._unsaved = False
        self._held.save()

    def _remove(self, removal: Removal, now_ns: int) -> list[Message]:
        """Forget a span, so that other data can take its place, and have its stored minutes deleted."""
        start_ns, end_ns, stream = removal.start_ns, removal.end_ns, self._stream
        stream.open = {at_ns: held for at_ns, held in stream.open.items() if not start_ns <= at_ns < end_ns}
        stream.runs = [run for run in stream.runs if not start_ns < run.end_ns <= end_ns]
        self._held.drop_between(start_ns, end_ns)
        removed_ns = self._published.remove(start_ns, end_ns)
        self._unused.remove(removed_ns)
        self._health.left_unused(self._unused.summary())
        done = RemovedMinutes(
            channel=self.key, removed_ns=removal.revision * 1000, start_ns=start_ns, end_ns=end_ns
        )
        if (start_ns, end_ns) != (0, times.LATEST):
            self._health.removed(start_ns, end_ns, len(removed_ns))
            return [done, *self._health.report(now_ns, self.context.live)]
        ended, self._placed_by = self._health.end(), None
        self._health = Health(self.key, self.state, self.context.settings)
        self.state.delete("positions")
        return [done, *ended]

    def _append(self, packets: Sequence[Packet], now_ns: int) -> list[Message] | None:
        """Keep the usual live case cheap: the records go on from the last one, and end no minute."""
        parts = [packet.data for packet in packets]
        if not self._stream.runs or sum(map(len, parts)) > _SMALL_BYTES:
            return None
        run = self._stream.runs[-1]
        minute_ns = run.end_ns - run.end_ns % MINUTE
        held = self._stream.open.get(minute_ns)
        if held is None or held.end_ns != run.end_ns:
            return None
        data = b"".join(parts)
        end_ns, slack_ns, count = timeline.continues(
            np.frombuffer(data, np.uint8), self._stream.source, run.rank, run.end_ns, run.slack_ns
        )
        if not count or end_ns >= minute_ns + MINUTE - timeline.STAMP_NS:
            return None
        held.parts.append(data)
        self._health.count("records", count)
        self._health.arrived(run.end_ns, end_ns, now_ns, not self._replayed)
        held.end_ns, held.touched_ns, run.end_ns, run.slack_ns = end_ns, now_ns, end_ns, slack_ns
        return self._health.report(now_ns, self.context.live) if self._health.alerted else []

    def _take(self, stretch: MeasuredStretch, now_ns: int) -> list[Message]:
        stream = self._stream
        self._health.took(stretch, stream.runs[-1:], now_ns, not self._replayed)
        results = self._sample(stretch.letters, now_ns)
        earlier = copies.follow(stream.runs, stretch.runs)
        for minute in stretch.minutes:
            minute.began_ns = earlier.get(minute.began_ns, minute.began_ns)
        results += self._publish(stretch.minutes, stretch.problem, now_ns)
        for minute in stretch.minutes:
            if minute.result.time_ns in self._held and self._published.is_settled(minute.result):
                self._held.drop(minute.result.time_ns)

        due_before_ns = stream.runs[-1].end_ns - PASSED_NS - MINUTE if stream.runs else 0
        passed = [minute_ns for minute_ns in stream.open if minute_ns < due_before_ns]
        began_ns = {start: earlier.get(began, began) for start, began in stretch.leftover_began_ns.items()}
        if minutes := sorted({*stretch.unfinished_ns, *passed}):
            results += self._settle(minutes, stretch.leftover, began_ns, due_before_ns, now_ns)
        return results + self._close(list(stream.open)[:-_MOST_OPEN], now_ns)

    def _close(self, minutes: Iterable[int], now_ns: int) -> list[Message]:
        due = sorted(set(minutes))
        return self._settle(due, b"", {}, times.LATEST, now_ns) if due else []

    def _settle(
        self, minutes: list[int], arrived: bytes, began_ns: Beginnings, due_before_ns: int, now_ns: int
    ) -> list[Message]:
        """Join what is held for these minutes with what arrived. Publish those due, and hold the rest."""
        self._unsaved = True
        open_minutes, held = self._stream.open, self._held
        data, table = self._join_with_held(minutes, arrived, began_ns)
        minutes_ns = np.array(minutes, np.int64)
        firsts, stops, complete = timeline.locate(table, minutes_ns)
        due_ns = minutes_ns[complete | (minutes_ns < due_before_ns)]
        (measured, problems), damaged = measure_records(
            self.key, data, table, due_ns, responses_of(self.context), self._settings
        )
        self._unused.add(m for m, minute in measured.items() if self._lacks_earlier_part(minute))
        problem = problems[max(problems)] if problems else None
        results = self._publish(list(measured.values()), problem, now_ns)
        for minute_ns, first, stop in zip(minutes, firsts.tolist(), stops.tolist(), strict=True):
            open_minutes.pop(minute_ns, None)
            rows = table[first:stop]
            if minute := measured.get(minute_ns):
                flags, settled = minute.result.flags, self._published.is_settled(minute.result)
                waits = self.context.live and ("no-response" in flags or "impossible" in flags)
                if waits or not (minute.whole or settled):
                    worth = Worth.UNCALIBRATED if waits else self._worth(minute.result)
                    held.put(minute_ns, records.distinct(data, rows), copies.beginnings(rows), worth)
                elif settled:
                    held.drop(minute_ns)
            elif len(rows) and minute_ns >= due_before_ns:
                self._stream.source, end_ns = int(rows["source"][-1]), int(rows["end_ns"].max())
                parts = [records.distinct(data, rows)]
                open_minutes[minute_ns] = _Open(parts, end_ns, now_ns, copies.beginnings(rows))
        self._health.count("damaged", len(damaged))
        return results + self._sample(damage_letters(self.key, data, damaged, now_ns), now_ns)

    def _lacks_earlier_part(self, minute: FinishedMinute) -> bool:
        """Tell whether these are late records for an incomplete minute whose first records are gone."""
        time_ns = minute.result.time_ns
        if time_ns in self._held or time_ns not in self._published or minute.whole:
            return False
        standing = self._published.coverage(time_ns)
        repeats = minute.result.coverage >= standing and (
            self._replayed or minute.result.coverage == standing
        )
        return 0 < standing < 1 and not repeats and not self._published.is_settled(minute.result)

    def _worth(self, result: MinuteLevels) -> Worth:
        coverage = self._published.coverage(result.time_ns)
        if coverage < self._settings.min_coverage and (coverage or result.quality == "low-coverage"):
            return Worth.WANTING
        return Worth.NEARLY_WHOLE if coverage >= _NEARLY_WHOLE else Worth.PARTIAL

    def _sample(self, letters: list[DeadLetter], now_ns: int) -> list[Message]:
        return [*(letters if self._replayed else self._health.sample(letters, now_ns))]

    def _join_with_held(
        self, minutes: list[int], arrived: bytes, began_ns: Beginnings
    ) -> tuple[bytes, records.Records]:
        parts, began_ns = [], dict(began_ns)
        for minute_ns in minutes:
            if found := self._stream.open.get(minute_ns):
                parts += found.parts
                began_ns |= found.began_ns
            elif minute_ns in self._held:
                data, known = self._held.read(minute_ns)
                parts.append(data)
                began_ns |= known
        data = b"".join([*parts, arrived])
        table = records.with_samples(records.scan(data))
        table = records.where(table, table["rate_hz"] >= slowest_rate_hz(self._settings))
        copies.find_runs(table, began_ns)
        return data, table

    def _publish(self, minutes: list[FinishedMinute], problem: str | None, now_ns: int) -> list[Message]:
        new = sum(minute.result.time_ns not in self._published for minute in minutes)
        ahead = [minute.result for minute in minutes if minute.result.time_ns > now_ns + AHEAD_NS]
        # These are not remembered, so that the data which truly belongs to their time will replace them.
        results = [
            replace(result, quality="clock") for result in ahead if result.time_ns not in self._published
        ]
        timely = (minute for minute in minutes if minute.result.time_ns <= now_ns + AHEAD_NS)
        results += filter(None, (self._published.admit(minute, self._replayed) for minute in timely))
        self._health.measured(results, new, now_ns)
        complete = {minute.result.time_ns for minute in minutes if minute.whole}
        self._unused.remove(
            r.time_ns for r in results if r.levels and (self._replayed or r.time_ns in complete)
        )
        if minutes:
            self._health.left_unused(self._unused.summary())
            self._health.now.problem = problem
        return [*results, *(self._position() if results else ())]

    def _note_responses(self, now_ns: int) -> list[Message]:
        """Note a live channel's responses. Input does so too, as no tick comes during a backlog."""
        is_live = self.context.live and self._health.now.latency_s is not None
        if not is_live or (responses := responses_of(self.context)) is self._noted:
            return []
        self._noted = responses
        return note_responses(self.key, responses, self.state, now_ns)

    def _position(self) -> list[Message]:
        """Return where the hydrophone is and was, if the inventory says something new."""
        if (responses := responses_of(self.context)) is self._placed_by:
            return []
        self._placed_by, found = responses, responses.positions([self.key])
        if found == (before := self.state.get("positions", list[Position]) or []):
            return []
        self.state.put("positions", found)
        # An inventory that does not reach back to a position says nothing against it.
        dropped = [
            one.withdrawn()
            for one in before
            if one.identifier not in {new.identifier for new in found}
            and not responses.epochs(self.key, one.time_ns, one.time_ns + 1)[0].problem
        ]
        return [*dropped, *found]

    def _trim(self, room: int = 1) -> None:
        if expired := self._held.trim(room * self._settings.keep_mb * 1e6):
            self._health.count("expired", len(expired))
            self._unused.add(expired)
            self._health.left_unused(self._unused.summary())
