"""The call service: from localized calls and the sensors' effort to density per window.

Every call moves the fitted model a little, and with it every window. So the service keeps counts, and
from time to time estimates all windows anew from them, just as ``calls density`` does from a file.
"""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import CallDensity, LocalizedCall
from hydrowatch.core.messages.detections import SensorEffort
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.state import State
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
        self._due_ns = 0

    def handle(self, messages: Sequence[LocalizedCall | SensorEffort], now_ns: int) -> Results:
        dated = plausible(np.array([call.time_ns for call in messages]), now_ns)
        if self._store.add(call for call, kept in zip(messages, dated, strict=True) if kept):
            self.state.delete("estimated")
        refused: list[Message] = [
            DeadLetter.of("calls", f"{call.topic} {self.key}", fault, _payload(call), now_ns)
            for call, kept in zip(messages, dated, strict=True)
            if isinstance(call, LocalizedCall)
            and (fault := self._fault(call) if kept else "the call is dated before 1971 or over a year ahead")
        ]
        return [*refused, *(self.tick(now_ns) if self.context.live else [])]

    def tick(self, now_ns: int) -> Results:
        return self.finish(now_ns) if now_ns >= self._due_ns else []

    def finish(self, now_ns: int) -> Results:
        basis = f"{self._rules} {len(past_changes(self._survey, now_ns)) if self._survey else self._problem}"
        if basis == self.state.get("estimated", str):
            return []
        self.state.put("estimated", basis)
        try:
            results = self._estimate(now_ns)
        except InputError as error:
            results = [DeadLetter.of("calls", f"site {self.key}", str(error), b"", now_ns)]
        rows = sum(len(result.rows) for result in results if isinstance(result, Complete))
        self._due_ns = now_ns + max(_LEAST_PAUSE_NS, _PAUSE_PER_ROW_NS * rows)
        return results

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

    def _estimate(self, now_ns: int) -> Results:
        if self._store.is_empty:
            return [Complete(CallDensity, self.key, [])]
        if not self._survey:
            raise InputError(self._problem)
        tally = self._store.read()
        found = Densities(
            self._survey, tally, self._fixed_model or model_or_reason(self._survey, tally), now_ns
        )
        return [Complete(CallDensity, self.key, list(density_messages(self.key, found)))]


def _payload(call: LocalizedCall) -> bytes:
    """Encode a call without its revision, so that a repeat of it makes the same dead letter."""
    return msgspec.json.encode(msgspec.structs.replace(call, revision=0))
