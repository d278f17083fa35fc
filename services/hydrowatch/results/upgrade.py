"""What was already known when a database was upgraded. None of that is news again."""

from typing import Self

import msgspec

from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.times import WEEK
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.state import StoredState


class Inherited(msgspec.Struct):
    last_weeks: dict[str, int] = {}
    """The start of the last week that had been judged, by channel."""
    open_alerts: dict[str, str] = {}
    """The kind of each alert that was open before there were incidents, by its id."""
    announced: set[str] = set()
    """The incidents that were open. They go on being told as before."""

    @classmethod
    def read(cls, reader: Reader) -> Self:
        noted = StoredState(reader.database, "upgrade").read("0.1.0", "known")
        return msgspec.json.decode(noted or b"{}", type=cls)

    def covers(self, incident: Incident) -> bool:
        """Tell whether an incident rests on an alert that was open, or on weeks that had been judged."""
        judged = (self.last_weeks[name] + WEEK for name in incident.channels if name in self.last_weeks)
        is_old = incident.raised_ns <= max(judged, default=0) or bool(
            self.open_alerts.keys() & incident.alerts
        )
        return is_old and incident.id not in self.announced
