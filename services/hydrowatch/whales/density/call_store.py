"""This module keeps one site's calls and effort in saved state, with running counts. It uses these keys:

calls/DAY     The day's calls. They are read on demand, to recognize a repeat or to undo a corrected call.
effort/DAY    Each sensor's coverage and noise in the day's blocks, read on demand likewise.
counts/DAY    The day's tally by time.
ledger        The days that have any of these, and the tally by place, whose size is bounded.
"""

import zlib
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, SensorEffort
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.survey import Survey
from hydrowatch.whales.distance.tally import PLACE_SUMS, Tally, join, tally_calls

_FIELDS = (
    *("x_m", "y_m", "lat", "lon", "low_hz", "high_hz"),
    *("source_level_db", "received_level_db", "noise_level_db", "uncertainty_m"),
)
_values_of = attrgetter(*_FIELDS)
_OLD_TALLY_DAYS = 32
"""Version 0.1.0 kept tallies under tally/BLOCK, for this many days each. Counting anew deletes them."""
_DAYS_AT_ONCE = 64


class _StoredCall(Struct, array_like=True, gc=False):
    time_ns: int
    id: str
    revision: int
    values: tuple[float | None, ...] | None
    """This is None for a retracted call. Its entry stays, so that a stale copy cannot bring it back."""


class _StoredEffort(Struct, array_like=True, gc=False):
    time_ns: int
    id: str
    """The sensor."""
    revision: int
    values: tuple[float | None, float]
    """The noise and the coverage, which is 0 where the sensor could have no part in a fix."""


_Entry = _StoredCall | _StoredEffort
_KINDS: dict[str, Any] = {"calls": list[_StoredCall], "effort": list[_StoredEffort]}


class _Ledger(Struct):
    rules: str = ""
    """A digest of the sensors and settings that the counts were made under."""
    days: set[int] = set()
    """The days that have calls."""
    counts: bytes = b""
    effort_days: dict[int, bool] = {}
    """For each day that has any effort, whether calls could be located in it."""

    @property
    def recorded(self) -> range:
        """The noise record says when there was effort from the first day on which calls could be located."""
        locating = [day for day, could in self.effort_days.items() if could]
        return range(min(locating), max(self.effort_days) + 1) if locating else range(0)


class CallStore:
    """This stores and counts a site's calls. Without a survey it only stores them, and counts them later."""

    def __init__(self, state: State, survey: Survey | None, rules: str) -> None:
        self._state, self._survey, self._rules = state, survey, rules
        self._ledger = state.get("ledger", _Ledger) or _Ledger()
        self._open: dict[tuple[str, int], dict[tuple[int, str], _Entry]] = {}
        self._by_day: dict[int, Tally] = {}

    @property
    def is_empty(self) -> bool:
        """A site that has neither calls nor the means to locate one has no density."""
        self.save()
        return not (self._ledger.days or self._ledger.recorded)

    def add(self, messages: Iterable[LocalizedCall | SensorEffort]) -> bool:
        """Take news, corrections and retractions, and return whether any of them changed what is stored."""
        changed = False
        entry: _Entry
        for message in messages:
            if isinstance(message, LocalizedCall):
                values = None if message.retracted else _values_of(message)
                name, entry = "calls", _StoredCall(message.time_ns, message.id, message.revision, values)
            else:
                heard = message.noise_level_db, message.coverage * (message.locating and not message.deleted)
                name, entry = (
                    "effort",
                    _StoredEffort(message.time_ns, message.sensor, message.revision, heard),
                )
            key = name, entry.time_ns // DAY
            if (day := self._open.get(key)) is None:
                day = self._open[key] = {(old.time_ns, old.id): old for old in self._saved(*key)}
            known = day.get((entry.time_ns, entry.id))
            if known is None or entry.revision >= known.revision:
                day[entry.time_ns, entry.id] = entry
                changed = changed or known is None or known.values != entry.values
        return changed

    def read(self) -> Tally:
        """Return the tally of all that is stored."""
        self.save()
        assert self._survey
        days = sorted(self._ledger.days | self._ledger.effort_days.keys())
        for day in days - self._by_day.keys():
            self._by_day[day] = _unpack(self._state.get(f"counts/{day}", bytes) or b"")
        return join(self._survey, [_unpack(self._ledger.counts), *(self._by_day[day] for day in days)])

    def save(self) -> None:
        before, recount = self._ledger, self._ledger.rules != self._rules
        if not (self._open or recount):
            return
        ledger = _Ledger(self._rules, set(before.days), b"", dict(before.effort_days))
        for (name, day), entries in self._open.items():
            if name == "calls":
                ledger.days.add(day)
            else:
                ledger.effort_days[day] = any(e.values and e.values[1] for e in entries.values())
        if self._survey:
            ledger.counts = _pack(self._count(self._survey, ledger, recount))
        for (name, day), entries in self._open.items():
            self._state.put(f"{name}/{day}", list(entries.values()))
        for block in {day // _OLD_TALLY_DAYS for day in before.days if recount}:
            self._state.delete(f"tally/{block}")
        self._state.put("ledger", ledger)
        self._ledger, self._open = ledger, {}

    def _count(self, survey: Survey, ledger: _Ledger, recount: bool) -> Tally:
        """Count anew each day whose calls, effort or source of effort changed. Return the tally by place."""
        was, now, days = self._ledger.recorded, ledger.recorded, ledger.days | ledger.effort_days.keys()
        if not recount:
            days = {day for _, day in self._open} | {day for day in days if (day in was) != (day in now)}
        by_place = [] if recount else [_unpack(self._ledger.counts)]
        for day in sorted(days):
            saved = {name: self._saved(name, day) for name in _KINDS}
            if saved["calls"] and not recount:
                old = _tally(survey, day, day in was, **saved)
                for name in PLACE_SUMS:
                    old.by_place[name] *= -1
                by_place.append(Tally(old.layouts, by_place=old.by_place))
            saved |= {
                name: list(self._open[name, day].values()) for name in _KINDS if (name, day) in self._open
            }
            new = _tally(survey, day, day in now, **saved)
            by_place.append(Tally(new.layouts, by_place=new.by_place))
            if len(by_place) > _DAYS_AT_ONCE:
                by_place = [join(survey, by_place)]
            self._by_day[day] = Tally(new.layouts, new.by_time, spans=new.spans)
            self._state.put(f"counts/{day}", _pack(self._by_day[day]))
        return join(survey, by_place)

    def _saved(self, name: str, day: int) -> list[_Entry]:
        stored = day in (self._ledger.days if name == "calls" else self._ledger.effort_days)
        return (self._state.get(f"{name}/{day}", _KINDS[name]) or []) if stored else []


def _tally(survey: Survey, day: int, recorded: bool, calls: list[_Entry], effort: list[_Entry]) -> Tally:
    # Calls that version 0.1.0 saved lack the last field.
    values = np.array([(*c.values, None)[: len(_FIELDS)] for c in calls if c.values], float).reshape(
        -1, len(_FIELDS)
    )
    columns = dict(zip(_FIELDS, values.T, strict=True)) | {
        "time_ns": np.array([c.time_ns for c in calls if c.values], np.int64)
    }
    noise = None
    if recorded:
        names = {"time_ns": "int64", "sensor": "str", "noise_level_db": "float64", "coverage": "float64"}
        rows = pd.DataFrame([(e.time_ns, e.id, *(e.values or ())) for e in effort], columns=list(names))
        noise = NoiseRecord.of(rows.astype(names), BLOCK)
    return tally_calls(survey, survey.measure(columns, noise, (day * DAY, (day + 1) * DAY)))


def _pack(tally: Tally) -> bytes:
    """Store each field by itself, which compresses well."""
    columns = [[rows[name].tobytes() for name in rows.dtype.names or ()] for rows in tally[1:]]
    return zlib.compress(msgspec.msgpack.encode([tally.layouts.tolist(), *columns]), 1)


def _unpack(data: bytes) -> Tally:
    layouts, *tables = msgspec.msgpack.decode(zlib.decompress(data))
    parts = []
    for empty, columns in zip(Tally._field_defaults.values(), tables, strict=True):
        rows = np.zeros(len(columns[0]) // empty.dtype[0].itemsize, empty.dtype)
        for name, column in zip(empty.dtype.names, columns, strict=True):
            rows[name] = np.frombuffer(column, empty.dtype[name])
        parts.append(rows)
    return Tally(np.array(layouts, np.int16), *parts)
