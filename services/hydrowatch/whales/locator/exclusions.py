"""The operator's log is kept by channel, and calls are located by site. This service carries it across."""

from collections.abc import Sequence

from hydrowatch.core import spans
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.detections import ExcludedTime
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Results, Service


class Exclusions(Service):
    """Publishes the time that a channel's events leave out, for each sensor that uses the channel."""

    def handle(self, messages: Sequence[Message], now_ns: int) -> Results:
        left_out = spans.union(span for event in self.rows.read(Event, self.key) if (span := event.left_out))
        users = [user.partition("/") for user in self.context.settings.detector.channels.get(self.key, [])]
        rows = [
            ExcludedTime(site=site, sensor=sensor, channel=self.key, start_ns=start_ns, end_ns=end_ns)
            for site, _, sensor in users
            for start_ns, end_ns in left_out
        ]
        return [Complete(ExcludedTime, site, [r for r in rows if r.site == site]) for site, _, _ in users]

    def owns(self, row: ExcludedTime) -> bool:
        """Settings that lack a site say nothing of it, so its rows stay."""
        return row.site in self.context.settings.detector.sites
