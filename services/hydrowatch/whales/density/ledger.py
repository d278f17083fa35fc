"""One site's calls in saved state, and the running counts that follow from them.

calls/DAY     the day's calls, by which a repeat is known and a correction undone; read on demand
tally/BLOCK   for each of 32 days, its calls counted by window
ledger        the days that have calls, and the counts that the model is fitted to: a fixed size
"""

import zlib
from collections.abc import Iterable
from operator import attrgetter

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.service import State
from hydrowatch.core.times import DAY
from hydrowatch.whales.distance.survey import Measured, Survey
from hydrowatch.whales.distance.tally import TALLY, condense, tally_calls

_FIELDS = (
    *("x_m", "y_m", "lat", "lon", "low_hz", "high_hz"),
    *("source_level_db", "received_level_db", "noise_level_db"),
)
_values_of = attrgetter(*_FIELDS)
_BLOCK_DAYS = 32


class _Call(Struct, array_like=True, gc=False):
    time_ns: int
    id: str
    revision: int
    values: tuple[float | None, ...] | None
    """None once it is retracted. The entry stays, so that a stale copy cannot bring the call back."""


class _Summary(Struct):
    rules: str = ""
    """A digest of the sensors and settings that the counts were made under."""
    days: set[int] = set()
    counts: bytes = b""


class Ledger:
    """Without a survey the calls are only kept, and counted once there is one."""

    def __init__(self, state: State, survey: Survey | None, rules: str) -> None:
        self._state, self._survey = state, survey
        summary = state.get("ledger", _Summary) or _Summary()
        self._days, self._rules = summary.days, rules
        self._open: dict[int, dict[tuple[int, str], _Call]] = {}
        self._counts = np.zeros(survey.shape if survey else 0, "<i8")
        self._recount = summary.rules != rules
        if not self._recount:
            self._counts += np.frombuffer(zlib.decompress(summary.counts), "<i8").reshape(self._counts.shape)

    def add(self, calls: Iterable[LocalizedCall]) -> bool:
        """Take calls, corrections and retractions, and say whether any of them was news."""
        news = False
        for call in calls:
            number, identity = call.time_ns // DAY, (call.time_ns, call.id)
            if (day := self._open.get(number)) is None:
                day = self._open[number] = {(c.time_ns, c.id): c for c in self._saved(number)}
            known = day.get(identity)
            if known is None or call.revision >= known.revision:
                values = None if call.retracted else _values_of(call)
                day[identity] = _Call(*identity, call.revision, values)
                news = news or known is None or known.values != values
        return news

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts for the fit, and the tally of all windows."""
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

    def _saved(self, day: int) -> list[_Call]:
        return (self._state.get(f"calls/{day}", list[_Call]) or []) if day in self._days else []

    def _block(self, block: int) -> dict[int, bytes]:
        return self._state.get(f"tally/{block}", dict[int, bytes]) or {}


def _measure(survey: Survey, calls: list[_Call]) -> Measured:
    standing = [call for call in calls if call.values]
    values = np.array([call.values for call in standing], float).reshape(-1, len(_FIELDS))
    columns = dict(zip(_FIELDS, values.T, strict=True))
    return survey.measure(columns | {"time_ns": np.array([call.time_ns for call in standing], np.int64)})
