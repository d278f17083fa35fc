"""The call service: from localized calls and the sensors' effort to density per window.

Every call moves the fitted model a little, and with it every window. So from time to time the service
estimates all windows anew from all calls, just as ``calls density`` does from a file.
"""

from collections.abc import Sequence
from operator import attrgetter

import msgspec
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.calls import CallDensity, DensityMap, LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, SensorEffort
from hydrowatch.core.messages.review import FalseShare
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, LATEST, SECOND
from hydrowatch.whales.density.maps import density_maps
from hydrowatch.whales.density.table import density_messages
from hydrowatch.whales.distance.calls import CONTENT
from hydrowatch.whales.distance.effort import past_changes, plausible
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.sensors import find_site, read_sensors
from hydrowatch.whales.distance.site import fit_types
from hydrowatch.whales.distance.survey import Survey

_LEAST_PAUSE_NS, _PAUSE_PER_ROW_NS = 2 * SECOND, SECOND // 100
"""A live service waits so long between estimates, which holds its output to 100 rows a second."""
_COLUMNS: dict[type[Message], dict[str, str]] = {
    LocalizedCall: {"call_type": "str"}
    | dict.fromkeys([*CONTENT, "low_hz", "high_hz", "uncertainty_m", "confirmed"], "f8"),
    SensorEffort: {"sensor": "str", "call_types": "str", "locating": "bool"}
    | dict.fromkeys(["noise_level_db", "coverage"], "f8"),
}


class DensityService(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings, self._problem, self._due_ns = context.settings.calls, "", 0
        self._survey: Survey | None = None
        try:
            if not settings.sensors:
                raise InputError("the setting calls.sensors names no table of sensors")
            self._survey = Survey(find_site(read_sensors(settings.sensors), key)[1], settings)
        except InputError as error:
            self._problem = str(error)
        self._tables: dict[type[Message], pd.DataFrame] = {}
        self._stale = 0, LATEST
        """The span of time in which the tables, a copy of ``rows`` in memory, are out of date."""

    def handle(self, messages: Sequence[Message], now_ns: int) -> Results:
        if times_ns := [message.dated_ns for message in messages if type(message) in _COLUMNS]:
            self._stale = min(self._stale[0], *times_ns), max(self._stale[1], max(times_ns) + 1)
        if messages:
            self.state.delete("estimated")
        refused = [
            DeadLetter.of("calls", f"{call.topic} {self.key}", fault, _payload(call), now_ns)
            for call in messages
            if isinstance(call, LocalizedCall) and not call.retracted and (fault := self._fault(call, now_ns))
        ]
        return [*refused, *(self.tick(now_ns) if self.context.live else [])]

    def tick(self, now_ns: int) -> Results:
        return self.finish(now_ns) if now_ns >= self._due_ns else []

    def finish(self, now_ns: int) -> Results:
        # Effort also changes when a date in the sensors table passes.
        basis = str(len(past_changes(self._survey, now_ns)) if self._survey else self._problem)
        if basis == self.state.get("estimated", str):
            return []
        self.state.put("estimated", basis)
        try:
            windows, maps = self._estimate(now_ns)
        except InputError as error:
            reason = f"no density for {self.key}, whose calls are kept until this is put right: {error}"
            return [DeadLetter.of("calls", f"site {self.key}", reason, b"", now_ns)]
        self._due_ns = now_ns + max(_LEAST_PAUSE_NS, _PAUSE_PER_ROW_NS * len(windows))
        return [Complete(CallDensity, self.key, windows), Complete(DensityMap, self.key, maps)]

    def _fault(self, call: LocalizedCall, now_ns: int) -> str:
        if not plausible(call.time_ns, now_ns):
            return "the call is dated before 1971 or over a year ahead"
        if not self._survey:
            return ""
        array = self._survey.array
        in_metres = array.has_metres and call.x_m is not None and call.y_m is not None
        in_degrees = array.lat_lon is not None and call.lat is not None and call.lon is not None
        return "" if in_metres or in_degrees else "the call has no position of the kind that the sensors have"

    def _estimate(self, now_ns: int) -> tuple[list[CallDensity], list[DensityMap]]:
        calls, effort = (table[plausible(table["time_ns"].to_numpy(), now_ns)] for table in self._read())
        effort = effort.assign(coverage=effort["coverage"] * effort["locating"])
        # The noise record says when there was effort from the first day on which calls could be located.
        effort = effort[effort["time_ns"] // DAY >= (effort["time_ns"][effort["coverage"] > 0] // DAY).min()]
        if calls.empty and effort.empty:
            return [], []
        if not self._survey:
            raise InputError(self._problem)
        noise = NoiseRecord.of(effort, BLOCK) if len(effort) else None
        sites = fit_types(self.key, self._survey, calls.fillna({"call_type": ""}), noise)
        of_fixes = [row for row in self.rows.read(FalseShare, self.key) if not row.sensor]
        found = [site.densities(now_ns, false=of_fixes) for site in sites]
        windows = [window for own in found for window in density_messages(own)]
        return windows, [period for own in found for period in density_maps(own)]

    def _read(self) -> list[pd.DataFrame]:
        """Return the tables of all calls and of all effort, after reading their stale part again."""
        start_ns, end_ns = self._stale
        for kind, columns in _COLUMNS.items():
            types = {"time_ns": "int64"} | columns
            rows = map(attrgetter(*types), self.rows.read(kind, self.key, start_ns, end_ns))
            new = pd.DataFrame(list(rows), columns=list(types)).astype(types)
            old = self._tables.get(kind, new)
            parts = old[old["time_ns"] < start_ns], new, old[old["time_ns"] >= max(start_ns, end_ns)]
            self._tables[kind] = pd.concat(parts, ignore_index=True)
        self._stale = LATEST, 0
        return list(self._tables.values())


def _payload(call: LocalizedCall) -> bytes:
    """Encode a call without its revision, so that a repeat of it makes the same dead letter."""
    return msgspec.json.encode(msgspec.structs.replace(call, revision=0))
