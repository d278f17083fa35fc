"""Gathers one channel's records by minute, and publishes each minute when it is due.

Records stay encoded until then, and a minute's result depends only on the set of records that reach
into it. So order, repeats and batch sizes do not matter, and a late record simply redoes its minute.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from hydrowatch.core import times
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.noise.levels import timeline
from hydrowatch.noise.levels.batches import (
    MeasuredPacket,
    beside,
    fast_enough,
    measure_faultless,
    measure_records,
)
from hydrowatch.noise.levels.health import Health
from hydrowatch.noise.levels.intake import damage_letters, take_in
from hydrowatch.noise.levels.ledger import Ledger, Shelf
from hydrowatch.noise.levels.minutes import layout, nominal_rate
from hydrowatch.waveform import records
from hydrowatch.waveform.records import Records
from hydrowatch.waveform.responses import Responses
from hydrowatch.waveform.segments import STAMP_NS

PASSED_NS = 2 * MINUTE
"""An incomplete minute is due once data has come that is this much newer than its end."""
_REPLAY_ROOM = 8
"""Until its last file is read, a replay may keep this many times more of its incomplete minutes."""
_MOST_OPEN = 30
_REDONE_PER_TICK = 120
_SMALL_BYTES, _LARGE_BYTES = 2**16, 2**20

_Minutes = dict[int, MinuteLevels]


class _Open(Struct):
    """A minute that is not yet due."""

    parts: list[bytes]
    end_ns: int
    touched_ns: int


class _Stream(Struct):
    """The open minutes, and the last record that came."""

    open: dict[int, _Open] = {}
    source: int = 0
    end_ns: int = 0
    duration_ns: int = 0


class Levels(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._settings = settings = context.settings.levels
        self._stream = state.get("stream", _Stream) or _Stream()
        self._bands = settings.edges()
        method = f"{self._bands} {settings.min_coverage} {settings.spectrum_max_hz}"
        self._ledger = Ledger(state, method, settings.min_coverage)
        self._shelf = Shelf(state)
        self._health = Health(key, state)
        self._tried: Responses | None = None
        self._to_redo: list[int] = []
        self._unsaved = False

    def handle(self, messages: Sequence[Packet], now_ns: int) -> list[Message]:
        self._unsaved = True
        live = self.context.live and not all(packet.replayed for packet in messages)
        if (results := self._append(messages, now_ns, live)) is not None:
            return results
        data, table, letters, rejects = take_in(self.key, messages, now_ns)
        results = [*letters]
        for name, count in rejects.items():
            self._health.count(name, count)
        if len(table):
            results += self._health.arrived(len(table), int(table["end_ns"].max()), now_ns, live)
            if len(table := self._measurable(table)):
                results += self._place(data, table, self._ahead(messages[-1], data, table), now_ns)
        return results + self._health.report(now_ns)

    def tick(self, now_ns: int) -> list[Message]:
        since_ns = now_ns - self._settings.wait_s * SECOND
        waited = [minute_ns for minute_ns, held in self._stream.open.items() if held.touched_ns <= since_ns]
        results = self._close(waited + self._newly_calibrated(), now_ns)
        if self.context.live:
            results += self._health.check_silence(now_ns, int(self._settings.silence_s * SECOND))
        return results + self._health.report(now_ns, force=bool(results))

    def finish(self, now_ns: int) -> list[Message]:
        results = self._close(list(self._stream.open), now_ns)
        self._trim()
        return results + self._health.report(now_ns, force=True)

    def save(self) -> None:
        if self._unsaved:
            self._trim(1 if self.context.live else _REPLAY_ROOM)
            self.state.put("stream", self._stream)
            self._ledger.save()
            self._health.save()
            self._unsaved = False
        self._shelf.save()

    def _append(self, packets: Sequence[Packet], now_ns: int, live: bool) -> list[Message] | None:
        """The usual live case, kept cheap: the records go on from the last, and end no minute."""
        stream = self._stream
        minute_ns = stream.end_ns - stream.end_ns % MINUTE
        held = stream.open.get(minute_ns)
        if held is None or held.end_ns != stream.end_ns or sum([len(p.data) for p in packets]) > _SMALL_BYTES:
            return None
        data = b"".join([packet.data for packet in packets])
        end_ns, duration_ns, count = timeline.continues(
            np.frombuffer(data, np.uint8), stream.source, stream.end_ns, stream.duration_ns
        )
        if not count or end_ns >= minute_ns + MINUTE - STAMP_NS:
            return None
        held.parts.append(data)
        held.end_ns, held.touched_ns, stream.end_ns, stream.duration_ns = end_ns, now_ns, end_ns, duration_ns
        return self._health.arrived(count, end_ns, now_ns, live)

    def _measurable(self, table: Records) -> Records:
        """The rows of a hydrophone that are sampled fast enough for some band."""
        health, hydrophone = self._health.now, self.context.responses.is_hydrophone(self.key)
        health.rate_hz = float(table["rate_hz"][-1])
        health.bands_left_out = (
            self._left_out(health.rate_hz, int(table["start_ns"][-1])) if hydrophone else {}
        )
        table = fast_enough(table, self._settings) if hydrophone else table[:0]
        health.skipped = not len(table) and not health.counts.get("minutes")
        return table

    def _left_out(self, rate_hz: float, time_ns: int) -> dict[str, str]:
        (epoch,) = self.context.responses.epochs(self.key, time_ns, time_ns + 1)
        reason = "the response is listed for {:g}-{:g} Hz only".format(*epoch.known_hz)
        unlisted = {band: reason for band, edges in self._bands.items() if not epoch.knows(*edges)}
        return unlisted | layout(self._settings, nominal_rate(rate_hz)).left_out

    def _ahead(self, last: Packet, data: bytes, table: Records) -> _Minutes:
        """Most minutes of a large batch need no joining with what is held."""
        if isinstance(last, MeasuredPacket):
            return last.minutes
        return measure_faultless(self.key, data, table, self.context) if len(data) > _LARGE_BYTES else {}

    def _place(self, data: bytes, table: Records, ahead: _Minutes, now_ns: int) -> list[Message]:
        stream, last = self._stream, table[-1]
        gaps, overlaps = timeline.gaps_and_overlaps(table, stream.end_ns, stream.duration_ns)
        self._health.count("gaps", gaps)
        self._health.count("overlaps", overlaps)
        stream.source, stream.end_ns = int(last["source"]), int(last["end_ns"])
        stream.duration_ns = stream.end_ns - int(last["start_ns"])

        due_before_ns = stream.end_ns - PASSED_NS - MINUTE
        passed = [minute_ns for minute_ns in stream.open if minute_ns < due_before_ns]
        minutes = sorted({*timeline.minutes_touched(table), *passed})
        data = records.gather(data, beside(table, ahead)) if ahead else data
        results = self._settle(minutes, data, ahead, due_before_ns, now_ns)
        results += self._close(list(stream.open)[:-_MOST_OPEN], now_ns)
        return results + self._health.report(now_ns, force=bool(results))

    def _close(self, minutes: Iterable[int], now_ns: int) -> list[Message]:
        due = sorted(set(minutes))
        return self._settle(due, b"", {}, times.LATEST, now_ns) if due else []

    def _settle(
        self, minutes: list[int], arrived: bytes, ahead: _Minutes, due_before_ns: int, now_ns: int
    ) -> list[Message]:
        """Join what is held for these minutes with what arrived. Publish those due, and hold the rest."""
        self._unsaved = True
        open_minutes, shelf = self._stream.open, self._shelf
        parts = [part for m in minutes if m in open_minutes for part in open_minutes[m].parts]
        parts += [shelf.read(m) for m in minutes if m in shelf and m not in open_minutes]
        data = b"".join([*parts, arrived])
        table = fast_enough(records.with_samples(records.scan(data)), self._settings)
        minutes_ns = np.array(minutes, np.int64)
        firsts, stops, complete = timeline.locate(table, minutes_ns)
        known = np.array([m in ahead for m in minutes], bool)
        due, complete = (complete | (minutes_ns < due_before_ns)) & ~known, complete | known
        measured, damaged, problem = measure_records(self.key, data, table, minutes_ns[due], self.context)
        measured |= ahead

        published, new = [], sum(minute_ns not in self._ledger for minute_ns in measured)
        for minute_ns, first, stop, whole in zip(
            minutes, firsts.tolist(), stops.tolist(), complete.tolist(), strict=True
        ):
            open_minutes.pop(minute_ns, None)
            if (minute := measured.get(minute_ns)) is None:
                rows = table[first:stop]
                if len(rows) and minute_ns >= due_before_ns:
                    open_minutes[minute_ns] = _Open(
                        [_distinct(data, rows)], int(rows["end_ns"].max()), now_ns
                    )
                continue
            whole = whole and "damaged" not in minute.flags and "flat" not in minute.flags
            waits = self.context.live and "no-response" in minute.flags
            if admitted := self._ledger.admit(minute, whole):
                published.append(minute)
            if waits or not (whole or self._ledger.settled(minute)):
                shelf.put(minute_ns, _distinct(data, table[first:stop]), waits)
            elif minute_ns in shelf and (admitted or self._ledger.settled(minute)):
                shelf.drop(minute_ns)
        self._health.measured(published, new)
        self._health.count("damaged", len(damaged))
        if measured:
            self._health.now.problem = problem
        return [*published, *damage_letters(self.key, data, damaged, now_ns)]

    def _newly_calibrated(self) -> list[int]:
        """A share of the shelved minutes whose response has come since they were published."""
        if self._tried is not (responses := self.context.responses):
            self._tried, rate_hz = responses, self._health.now.rate_hz or 0
            self._to_redo = [
                minute_ns
                for minute_ns in self._shelf.uncalibrated()
                if not all(
                    epoch.problem_at(rate_hz)
                    for epoch in responses.epochs(self.key, minute_ns, minute_ns + MINUTE)
                )
            ]
        share, self._to_redo = self._to_redo[:_REDONE_PER_TICK], self._to_redo[_REDONE_PER_TICK:]
        return [minute_ns for minute_ns in share if minute_ns in self._shelf]

    def _trim(self, room: int = 1) -> None:
        self._health.count("expired", self._shelf.trim(room * self._settings.keep_mb * 1e6))


def _distinct(data: bytes, rows: Records) -> bytes:
    """These records' bytes, repeats left out."""
    if (rows["start_ns"][1:] > rows["start_ns"][:-1]).all():
        return records.gather(data, rows)
    spans = zip(rows["offset"].tolist(), rows["length"].tolist(), strict=True)
    return b"".join(dict.fromkeys(data[offset : offset + length] for offset, length in spans))
