"""The incidents service reads every channel's weeks and findings, and publishes alerts and incidents.

One instance serves the whole fleet, because a channel's site depends on the other channels.
"""

import logging
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import FEED_PATTERNS, AcceptShift, Alert, EarlierAlert, Finding
from hydrowatch.core.messages.incidents import Event, Incident, Position, SiteMember, latest_positions
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.state import State
from hydrowatch.core.times import MINUTE, SECOND, WEEK
from hydrowatch.noise.incidents.records import Hydrophone
from hydrowatch.noise.incidents.review import review_site
from hydrowatch.noise.sites import assign_sites

log = logging.getLogger(__name__)

_SITES_PER_TURN = 50
_MOMENT_NS = 3 * SECOND
_REPORT_NS = 70 * MINUTE
"""A live channel's open week is published every hour."""


class _Known(Struct):
    """The little of a channel that stays in memory."""

    table_site: str
    position: Position | None
    closed_ns: int
    """The end of its latest closed week."""
    until_ns: int
    """The end of the latest minute in its weeks."""
    warned_ns: int
    """When its open early warning was raised, or 0. While one is open, each new day matters."""


class _Placing(Struct):
    channels: dict[str, _Known] = {}
    sites: dict[str, SiteMember] = {}
    changed: set[str] = set()
    """The channels that have had news since their entries above were made."""
    stale: set[str] = set()
    """The sites that have to be reviewed."""


class Incidents(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._fleet = state.get("fleet", _Placing) or _Placing()
        self._waiting_since: dict[str, int] = {}
        self._alarmed: set[str] = set()
        """The channels with a new acute alert, whose sites must not wait."""
        self._unsaved = False

    def handle(self, messages: Sequence[Message], now_ns: int) -> Results:
        self._unsaved = True
        for message in messages:
            known = self._fleet.channels.get(message.key)
            if isinstance(message, WeeklyLevels) and known and _only_goes_on(message, known):
                known.until_ns = max(known.until_ns, message.until_ns or 0)
            else:
                self._fleet.changed.add(message.key)
            if isinstance(message, Finding) and message.confirmed_ns == message.updated_ns:
                self._alarmed.add(message.key)
        urgent = any(not isinstance(message, WeeklyLevels) for message in messages)
        # A replay brings its channels one after another, so its sites are whole only at its end.
        return self.tick(now_ns) if self.context.live and urgent else []

    def tick(self, now_ns: int) -> Results:
        ended = self._update_fleet()
        due = [(site, names) for site, names in self._stale_sites() if not self._waits(site, names, now_ns)]
        return [*ended, *self._review(due[:_SITES_PER_TURN], now_ns)]

    def finish(self, now_ns: int) -> Results:
        return [*self._update_fleet(), *self._review(self._stale_sites(), now_ns)]

    def owns(self, row: Message) -> bool:
        return not isinstance(row, Alert) or row.pattern not in FEED_PATTERNS

    def save(self) -> None:
        if self._unsaved:
            self.state.put("fleet", self._fleet)
            self._unsaved = False

    def _update_fleet(self) -> list[Complete]:
        """Take in the changed channels. Return the empty results of the channels and sites that are gone."""
        fleet = self._fleet
        if not (changed := fleet.changed):
            return []
        for name in changed:
            fleet.channels.pop(name, None)
            if channel := self._channel(name):
                fleet.channels[name] = channel
        table_sites = {name: channel.table_site for name, channel in fleet.channels.items()}
        positions = {name: channel.position for name, channel in fleet.channels.items() if channel.position}
        before, fleet.sites = fleet.sites, assign_sites(table_sites, positions, self.context.settings.sites)
        moved = {name for name in before | fleet.sites if before.get(name) != fleet.sites.get(name)}
        fleet.stale |= {
            sites[n].site for sites in (before, fleet.sites) for n in changed | moved if n in sites
        }
        gone_sites = fleet.stale - {member.site for member in fleet.sites.values()}
        fleet.changed, fleet.stale, self._unsaved = set(), fleet.stale - gone_sites, True
        ended = [
            Complete(kind, name, []) for name in moved - fleet.sites.keys() for kind in (Alert, SiteMember)
        ]
        return ended + [Complete(Incident, site, []) for site in gone_sites]

    def _channel(self, name: str) -> _Known | None:
        weeks, findings = self._weeks(name), self.rows.read(Finding, name)
        warnings = [f.raised_ns for f in findings if f.pattern == "early-warning" and not f.cleared_ns]
        if not weeks and not findings:
            return None
        return _Known(
            table_site=next((week.site for week in reversed(weeks) if week.site), ""),
            position=latest_positions(self.rows.read(Position, name)).get(name),
            closed_ns=max((w.week_ns + WEEK for w in weeks if w.is_closed), default=0),
            until_ns=max((week.until_ns or 0 for week in weeks), default=0),
            warned_ns=min(warnings, default=0),
        )

    def _weeks(self, name: str) -> list[WeeklyLevels]:
        return [week for week in self.rows.read(WeeklyLevels, name) if week.starts_a_week]

    def _hydrophone(self, name: str, alone: bool) -> Hydrophone:
        """The weeks of a channel that is ``alone`` are read only if it has findings to label."""
        hydrophone = Hydrophone(
            name,
            findings=self.rows.read(Finding, name),
            accepts=self.rows.read(AcceptShift, name),
            events=self.rows.read(Event, name),
            earlier=self.rows.read(EarlierAlert, name),
        )
        for week in self._weeks(name) if hydrophone.findings or not alone else ():
            hydrophone.series.setdefault(week.band, {})[week.week_ns] = week
        return hydrophone

    def _stale_sites(self) -> list[tuple[str, list[str]]]:
        sites: dict[str, list[str]] = {site: [] for site in sorted(self._fleet.stale)}
        for name, member in self._fleet.sites.items() if sites else ():
            sites.get(member.site, []).append(name)
        return list(sites.items())

    def _waits(self, site: str, names: list[str], now_ns: int) -> bool:
        """A site waits for hydrophones that are just behind, so that the first to report is not blamed."""
        if self._alarmed.intersection(names):
            return False
        channels = [self._fleet.channels[name] for name in names]
        waited_ns = now_ns - self._waiting_since.setdefault(site, now_ns)
        warned_ns = max(channel.warned_ns for channel in channels)
        if any(0 < warned_ns - c.until_ns < _REPORT_NS for c in channels) and waited_ns < _REPORT_NS:
            return True
        closed = {channel.closed_ns for channel in channels}
        patience_ns = 2 * self.context.settings.levels.silence_s * SECOND
        return max(closed) - WEEK in closed and (
            waited_ns < _MOMENT_NS or 0 <= now_ns - max(closed) < patience_ns
        )

    def _review(self, sites: Iterable[tuple[str, list[str]]], now_ns: int) -> Results:
        results: list[Message | Complete] = []
        for site, names in sites:
            self._fleet.stale.discard(site)
            self._waiting_since.pop(site, None)
            self._alarmed.difference_update(names)
            self._unsaved = True
            hydrophones = [self._hydrophone(name, alone=len(names) == 1) for name in names]
            try:
                review = review_site(site, hydrophones, self.context.settings.forecaster)
            except (ArithmeticError, LookupError, ValueError) as error:
                # The runner would drop the other sites' results too, which count as reviewed by now.
                log.exception("%s cannot be reviewed", site)
                results.append(DeadLetter.of("incidents", site, f"internal error: {error!r}", b"", now_ns))
                continue
            for name in names:
                results.append(Complete(Alert, name, [a for a in review.alerts if a.channel == name]))
                results.append(replace(self._fleet.sites[name], compared_with=review.compared_with[name]))
            results.append(Complete(Incident, site, review.incidents))
        return results


def _only_goes_on(week: WeeklyLevels, channel: _Known) -> bool:
    """Tell whether this is the hourly report of an open week, which changes no alert."""
    is_open = not week.is_closed and week.week_ns >= channel.closed_ns
    return is_open and not week.deleted and not channel.warned_ns
