"""Decides what one address has yet to be told, from the stored results and from what it was told before."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from hydrowatch.core.messages.alerts import FEED_PATTERNS, PAUSE_NS, Alert
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.times import LATEST, iso
from hydrowatch.results.fleet import Channel
from hydrowatch.results.reader import Reader
from hydrowatch.results.upgrade import Inherited
from hydrowatch.results.verdicts import ACUTE, FEEDS

MOST_APART = 5
"""If more messages than this are waiting, they go out as one."""
_MOST_LISTED = 20
_ENDINGS = {"cleared": "Ended", "accepted": "Accepted", "withdrawn": "Withdrawn"}


class Notice(Struct):
    """One message. Its title is a headline and a name, and its body is plain text."""

    headline: str
    name: str
    body: str
    tone: Literal["info", "success", "warning", "failure"] = "info"

    @property
    def title(self) -> str:
        """Some services read markup in a title and cannot escape it, so only harmless characters go there."""
        name = re.sub(r"[^\w .-]", "?", self.name[:60])
        return f"hydrowatch: {self.headline}{': ' * bool(name)}{name}"


class Outbox(Struct):
    """All that is remembered for one address."""

    since_ns: int
    """When the address was first used. It is told of nothing that had ended by then."""
    incidents: dict[str, str] = {}
    """The headline under which each open incident was announced, by id."""
    feeds: dict[str, bool] = {}
    """For each announced alert on a feed, by id, whether it was still open."""
    stalled: bool = False
    waiting: list[Notice] = []
    """News that has not yet been put into the recipients' queues."""
    queues: dict[int, list[Notice]] = {}
    """What each recipient has yet to take, by its place in the address."""

    @property
    def undelivered(self) -> int:
        return len(self.waiting) + sum(map(len, list(self.queues.values())))


def next_message(waiting: Sequence[Notice], page_url: str) -> tuple[Notice, int]:
    """Return what to send next, and how many of the waiting messages that settles."""
    if len(waiting) <= MOST_APART:
        return waiting[0], 1
    kinds = Counter(notice.headline for notice in waiting)
    parts = [", ".join(f"{headline} ({count:,})" for headline, count in kinds.most_common())]
    # A flood of one kind must not push the others out of the list.
    listed = sorted(range(len(waiting)), key=lambda i: kinds[waiting[i].headline])[:_MOST_LISTED]
    parts += [f"{waiting[i].headline}: {waiting[i].body}" for i in sorted(listed)]
    if unlisted := len(waiting) - len(listed):
        parts.append(f"And {unlisted:,} more.\n{page_url}/alerts")
    return Notice(f"{len(waiting):,} changes", "", "\n\n".join(parts), "warning"), len(waiting)


class Newsdesk:
    """Adds to an outbox what has changed since it was last brought up to date."""

    def __init__(self, kinds: Collection[str], page_url: str) -> None:
        self._kinds, self._page_url = kinds, page_url

    def follow_results(self, outbox: Outbox, reader: Reader, channels: Sequence[Channel]) -> None:
        by_name = {channel.name: channel for channel in channels}
        self._follow_incidents(outbox, reader, by_name)
        if "instrument" in self._kinds:
            self._follow_feeds(outbox, reader, by_name)

    def follow_pipeline(self, outbox: Outbox, stall: str | None, now_ns: int) -> None:
        """``stall`` says why the pipeline has stalled, and is None if it works."""
        if "instrument" in self._kinds and bool(stall) != outbox.stalled:
            outbox.stalled = bool(stall)
            body = self._body(stall or "The pipeline works again.", f"Found at {iso(now_ns)}.", "")
            headline = "Pipeline stalled" if stall else "Pipeline working again"
            outbox.waiting.append(Notice(headline, "", body, "failure" if stall else "success"))

    def _follow_incidents(self, outbox: Outbox, reader: Reader, channels: dict[str, Channel]) -> None:
        """An incident is announced once, and again only if it is confirmed or changes its kind."""
        still_open = {incident.id: incident for incident in reader.read(Incident, cleared_ns=None)}
        if gone := sorted(outbox.incidents.keys() - still_open.keys()):
            paused = set()
            for incident in reader.including_withdrawn().read(Incident, id=gone):
                if _may_resume(incident, channels.get(incident.channel)):
                    paused.add(incident.id)
                    continue
                untold = (one for one in still_open.values() if one.id not in outbox.incidents)
                if heir := next((one for one in untold if _is_renamed(incident, one)), None):
                    outbox.incidents[heir.id] = outbox.incidents[incident.id]
                    continue
                headline = (
                    f"{_ENDINGS.get(incident.status, 'Ended')}, {outbox.incidents[incident.id].lower()}"
                )
                outbox.waiting.append(self._of_incident(incident, headline))
            for name in set(gone) - paused:
                del outbox.incidents[name]
        inherited = Inherited.read(reader)
        for incident in (incident for incident in still_open.values() if not incident.is_passing):
            headline, told = _headline(reader, incident), outbox.incidents.get(incident.id)
            is_news = incident.kind in self._kinds and any(
                channels[name].is_news(incident.updated_ns) for name in incident.channels if name in channels
            )
            if told != headline and (told or (is_news and not inherited.covers(incident))):
                outbox.incidents[incident.id] = headline
                outbox.waiting.append(self._of_incident(incident, headline, _resemblance(reader, incident)))

    def _follow_feeds(self, outbox: Outbox, reader: Reader, channels: dict[str, Channel]) -> None:
        """An alert that began and ended while the notifier was down is told too, as one message."""
        alerts = [a for channel in channels.values() for a in channel.alerts if a.pattern in FEED_PATTERNS]
        recent = reader.between(outbox.since_ns).read(Alert, pattern=FEED_PATTERNS, status="cleared")
        unsettled = sorted(
            {name for name, is_open in outbox.feeds.items() if is_open} - {a.id for a in alerts}
        )
        earlier = reader.read(Alert, id=unsettled) if unsettled else []
        latest = {alert.id: alert for alert in (*alerts, *recent, *earlier)}
        beginnings = {(alert.channel, alert.raised_ns): alert.id for alert in latest.values()}
        for alert in sorted(latest.values(), key=lambda alert: alert.raised_ns):
            is_open, told = alert.cleared_ns is None, outbox.feeds.get(alert.id)
            is_news = alert.channel in channels and channels[alert.channel].is_news(0, of_feed=True)
            if told == is_open or (is_open and not is_news):
                continue
            outbox.feeds[alert.id] = is_open
            # When one fault gives way to another, the message on the second says it all.
            gave_way = beginnings.get((alert.channel, alert.cleared_ns or 0), alert.id) != alert.id
            if (told or is_news) and not gave_way:
                outbox.waiting.append(self._of_feed(alert))
        outbox.feeds = {name: is_open for name, is_open in outbox.feeds.items() if name in latest}

    def _of_incident(self, incident: Incident, headline: str, more: str = "") -> Notice:
        ended = incident.cleared_ns is not None or incident.status == "withdrawn"
        body = self._body(
            incident.summary + more, f"Incident {incident.id}.", f"incident/{quote(incident.id, '')}"
        )
        name = incident.site if incident.kind == "ocean" else incident.channel
        return Notice(headline, name, body, "success" if ended else "warning")

    def _of_feed(self, alert: Alert) -> Notice:
        _, label = FEEDS[alert.pattern]
        ended = f", ended at {iso(alert.cleared_ns)}" if alert.cleared_ns else ""
        dates = f"Alert {alert.id}, raised at {iso(alert.raised_ns)}{ended}."
        body = self._body(alert.summary, dates, f"station/minutes?channel={quote(alert.channel, '')}")
        if ended:
            return Notice(f"Ended, {label.lower()}", alert.channel, body, "success")
        return Notice(label, alert.channel, body, "failure")

    def _body(self, sentence: str, note: str, path: str) -> str:
        lines = ["".join(c if c.isprintable() else "?" for c in line) for line in (sentence, note)]
        return "\n".join([*lines, f"{self._page_url}/{path}"])


def _resemblance(reader: Reader, incident: Incident) -> str:
    from hydrowatch.results.explanation import explain

    found = explain(reader, incident)
    return f" {found.sentence}" if found.frequencies_hz.size else ""


def _is_renamed(old: Incident, new: Incident) -> bool:
    """A new name for a channel or site withdraws its incidents, and raises the same ones under other ids."""
    facts = attrgetter("kind", "pattern", "band", "onset_ns", "raised_ns", "shift_db")
    return old.status == "withdrawn" and facts(old) == facts(new)


def _may_resume(incident: Incident, channel: Channel | None) -> bool:
    """A survey pauses at each turn, so its end is told only once the pause has grown too long for that."""
    heard_until_ns = (channel.data_end_ns or 0) if channel and channel.live else LATEST
    is_over = incident.pattern == "pulses" and incident.status == "cleared"
    return is_over and heard_until_ns - (incident.cleared_ns or 0) < PAUSE_NS


def _headline(reader: Reader, incident: Incident) -> str:
    if incident.kind == "instrument":
        return "Sensor fault"
    if incident.pattern == "limit":  # A further limit is news, but the same one on another hydrophone is not.
        passed = reader.read(Alert, id=incident.alerts, pattern="limit")
        count = len(
            {(alert.band, round((alert.level_db or 0) - (alert.shift_db or 0), 1)) for alert in passed}
        )
        return f"{count} limits passed" if count > 1 else ACUTE["limit"]
    if incident.pattern in ACUTE:
        return ACUTE[incident.pattern]
    return "Early warning" if incident.pattern == "early-warning" else "Ocean change"
