"""This module keeps one site's calls in saved state, with running counts of them. It uses these keys:

calls/DAY     The day's calls. They are read on demand, to recognize a repeat or to undo a corrected call.
tally/BLOCK   The calls of 32 days, counted by day and window.
ledger        The days that have calls, and the fixed-size table of counts that the model is fitted to.
"""

import zlib
from collections.abc import Iterable
from operator import attrgetter

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.service import State
from hydrowatch.core.times import DAY
from hydrowatch.whales.distance.survey import ClassifiedCalls, Survey
from hydrowatch.whales.distance.tally import TALLY, condense, tally_calls

_FIELDS = (
    *("x_m", "y_m", "lat", "lon", "low_hz", "high_hz"),
    *("source_level_db", "received_level_db", "noise_level_db"),
)
_values_of = attrgetter(*_FIELDS)
_BLOCK_DAYS = 32


class _StoredCall(Struct, array_like=True, gc=False):
    time_ns: int
    id: str
    revision: int
    values: tuple[float | None, ...] | None
    """This is None for a retracted call. Its entry stays, so that a stale copy cannot bring it back."""


class _Summary(Struct):
    rules: str = ""
    """A digest of the sensors and settings that the counts were made under."""
    days: set[int] = set()
    counts: bytes = b""


class CallStore:
    """This stores and counts a site's calls. Without a survey it only stores them, and counts them later."""

    def __init__(self, state: State, survey: Survey | None, rules: str) -> None:
        self._state, self._survey = state, survey
        summary = state.get("ledger", _Summary) or _Summary()
        self._days, self._rules = summary.days, rules
        self._open: dict[int, dict[tuple[int, str], _StoredCall]] = {}
        self._counts = np.zeros(survey.shape if survey else 0, "<i8")
        self._recount = summary.rules != rules
        if not self._recount:
            self._counts += np.frombuffer(zlib.decompress(summary.counts), "<i8").reshape(self._counts.shape)

    def add(self, calls: Iterable[LocalizedCall]) -> bool:
        """Take calls, corrections and retractions, and return whether any of them changed what is stored."""
        changed = False
        for call in calls:
            number, identity = call.time_ns // DAY, (call.time_ns, call.id)
            if (day := self._open.get(number)) is None:
                day = self._open[number] = {(c.time_ns, c.id): c for c in self._saved(number)}
            known = day.get(identity)
            if known is None or call.revision >= known.revision:
                values = None if call.retracted else _values_of(call)
                day[identity] = _StoredCall(*identity, call.revision, values)
                changed = changed or known is None or known.values != values
        return changed

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts that the model is fitted to, and the tally of all windows."""
        self.save()
        blocks = [self._block(block) for block in sorted({day // _BLOCK_DAYS for day in self._days})]
        return self._counts, np.frombuffer(b"".join(day for block in blocks for day in block.values()), TALLY)

    def save(self) -> None:
        if not (self._open or self._recount):
            return
        self._days |= set(self._open)
        blocks: dict[int, dict[int, bytes]] = {}
        for day in sorted(self._days if self._recount else self._open):
            before = self._saved(day)
            calls = list(self._open[day].values()) if day in self._open else before
            if day in self._open:
                self._state.put(f"calls/{day}", calls)
            if survey := self._survey:
                if before and not self._recount:
                    self._counts -= survey.count(_measure(survey, before))
                measured = _measure(survey, calls)
                self._counts += survey.count(measured)
                if (block := day // _BLOCK_DAYS) not in blocks:
                    blocks[block] = self._block(block)
                blocks[block][day] = condense(tally_calls(survey, measured)).tobytes()
        for block, tallies in blocks.items():
            self._state.put(f"tally/{block}", tallies)
        self._state.put("ledger", _Summary(self._rules, self._days, zlib.compress(self._counts.tobytes(), 1)))
        self._open, self._recount = {}, False

    def _saved(self, day: int) -> list[_StoredCall]:
        return (self._state.get(f"calls/{day}", list[_StoredCall]) or []) if day in self._days else []

    def _block(self, block: int) -> dict[int, bytes]:
        return self._state.get(f"tally/{block}", dict[int, bytes]) or {}


def _measure(survey: Survey, calls: list[_StoredCall]) -> ClassifiedCalls:
    valid = [call for call in calls if call.values]
    values = np.array([call.values for call in valid], float).reshape(-1, len(_FIELDS))
    columns = dict(zip(_FIELDS, values.T, strict=True))
    return survey.measure(columns | {"time_ns": np.array([call.time_ns for call in valid], np.int64)})
