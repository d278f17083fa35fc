"""The call service: from localized calls and the sensors' effort to density per window.

Every call moves the fitted model a little, and with it every window. So the service keeps counts, and
from time to time estimates all windows anew from them, just as ``calls density`` does from a file.
"""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import CallDensity, LocalizedCall
from hydrowatch.core.messages.detections import SensorEffort
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import SECOND
from hydrowatch.whales.density.call_store import CallStore
from hydrowatch.whales.density.table import density_messages
from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.effort import past_changes, plausible
from hydrowatch.whales.distance.model import Model
from hydrowatch.whales.distance.saved import model_or_reason, saved_model
from hydrowatch.whales.distance.sensors import find_site, read_sensors
from hydrowatch.whales.distance.survey import Survey

_LEAST_PAUSE_NS, _PAUSE_PER_ROW_NS = 2 * SECOND, SECOND // 100
"""A live service waits so long between estimates, which holds its output to 100 rows a second."""
_COUNTING = 5
"""Raise this when calls are counted in another way, and services count their saved calls anew."""


class _PublishedWindows(msgspec.Struct):
    basis: str | None = None
    """This names the settings and sensor dates of the last estimate. It is None if calls have come since."""
    length_ns: int = 0
    runs: list[tuple[int, int]] = []
    """The first and last start of each unbroken run of windows."""

    def starts(self) -> np.ndarray:
        return np.concatenate([np.arange(0), *(np.arange(a, b + 1, self.length_ns) for a, b in self.runs)])


class Calls(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._survey: Survey | None = None
        self._fixed_model: Model | None = None
        self._problem, self._rules = "", "none"
        try:
            self._configure()
        except InputError as error:
            self._problem = f"no density for {key}, whose calls are kept until this is put right: {error}"
        self._store = CallStore(state, self._survey, self._rules)
        self._published = state.get("published", _PublishedWindows) or _PublishedWindows()
        self._sent = np.zeros(0, np.uint64)
        self._due_ns = 0

    def handle(self, messages: Sequence[LocalizedCall | SensorEffort], now_ns: int) -> list[Message]:
        dated = plausible(np.array([call.time_ns for call in messages]), now_ns)
        if self._store.add(call for call, kept in zip(messages, dated, strict=True) if kept):
            self._set_published(msgspec.structs.replace(self._published, basis=None))
        refused: list[Message] = [
            DeadLetter.of("calls", f"{call.topic} {self.key}", fault, _payload(call), now_ns)
            for call, kept in zip(messages, dated, strict=True)
            if isinstance(call, LocalizedCall)
            and (fault := self._fault(call) if kept else "the call is dated before 1971 or over a year ahead")
        ]
        return refused + (self.tick(now_ns) if self.context.live else [])

    def tick(self, now_ns: int) -> list[Message]:
        return self.finish(now_ns) if now_ns >= self._due_ns else []

    def finish(self, now_ns: int) -> list[Message]:
        basis = f"{self._rules} {len(past_changes(self._survey, now_ns)) if self._survey else self._problem}"
        if basis == self._published.basis:
            return []
        self._set_published(msgspec.structs.replace(self._published, basis=basis))
        try:
            results = self._estimate(now_ns)
        except InputError as error:
            results = [DeadLetter.of("calls", f"site {self.key}", str(error), b"", now_ns)]
        self._due_ns = now_ns + max(_LEAST_PAUSE_NS, _PAUSE_PER_ROW_NS * len(results))
        return results

    def withdraw(self, rows: Sequence[CallDensity]) -> list[Message]:
        return [
            CallDensity(
                site=self.key,
                window_start_ns=row.window_start_ns,
                window_end_ns=row.window_end_ns,
                status="withdrawn",
            )
            for row in rows
            if row.status != "withdrawn"
        ]

    def save(self) -> None:
        self._store.save()

    def _configure(self) -> None:
        settings = self.context.settings.calls
        if not settings.sensors:
            raise InputError("the setting calls.sensors names no table of sensors")
        survey = Survey(find_site(read_sensors(settings.sensors), self.key)[1], settings)
        self._fixed_model, self._survey = saved_model(self.key, survey), survey
        files = [Path(name).read_bytes() for name in (settings.sensors, settings.land) if name]
        self._rules = sha256(msgspec.json.encode([_COUNTING, settings, self._fixed_model, files])).hexdigest()

    def _fault(self, call: LocalizedCall) -> str:
        if not self._survey or call.retracted:
            return ""
        array = self._survey.array
        in_metres = array.has_metres and call.x_m is not None and call.y_m is not None
        in_degrees = array.lat_lon is not None and call.lat is not None and call.lon is not None
        return "" if in_metres or in_degrees else "the call has no position of the kind that the sensors have"

    def _estimate(self, now_ns: int) -> list[Message]:
        if self._store.is_empty:
            return []
        if not self._survey:
            raise InputError(self._problem)
        tally = self._store.read()
        found = Densities(
            self._survey, tally, self._fixed_model or model_or_reason(self._survey, tally), now_ns
        )
        before, starts = self._published, found.windows["window_start_ns"].to_numpy()
        withdrawn = [
            CallDensity(
                site=self.key, window_start_ns=at, window_end_ns=at + before.length_ns, status="withdrawn"
            )
            for at in np.setdiff1d(before.starts(), starts).tolist()
        ]
        length = self._survey.settings.window_ns
        runs = np.split(starts, np.flatnonzero(np.diff(starts) > length) + 1)
        self._set_published(
            _PublishedWindows(before.basis, length, [(int(r[0]), int(r[-1])) for r in runs if len(r)])
        )
        digests = pd.util.hash_pandas_object(found.windows, index=False).to_numpy()
        changed, self._sent = ~np.isin(digests, self._sent), digests
        return [*withdrawn, *density_messages(self.key, found, changed)]

    def _set_published(self, published: _PublishedWindows) -> None:
        self._published = published
        self.state.put("published", published)


def _payload(call: LocalizedCall) -> bytes:
    """Encode a call without its revision, so that a repeat of it makes the same dead letter."""
    return msgspec.json.encode(msgspec.structs.replace(call, revision=0))
