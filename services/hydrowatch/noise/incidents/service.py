"""The incidents service reads every channel's weeks and findings, and publishes alerts and incidents.

One instance serves the whole fleet, because a channel's site depends on the other channels.
"""

import logging
from collections.abc import Iterable, Sequence
from copy import copy
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.config.sites import SitesSettings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import AcceptShift, Alert, Finding
from hydrowatch.core.messages.incidents import Event, Incident, Position, SiteMember
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import MINUTE, SECOND, WEEK
from hydrowatch.noise.incidents.review import review_site
from hydrowatch.noise.incidents.stored import ChannelIndex, StoredChannel
from hydrowatch.noise.sites import assign_sites

log = logging.getLogger(__name__)

Result = TypeVar("Result", Alert, Incident)

_SITES_PER_TURN = 50
_MOMENT_NS = 3 * SECOND
_REPORT_NS = 70 * MINUTE
"""A live channel's open week is published every hour."""


class _Fleet(Struct):
    settings: tuple[ForecasterSettings, SitesSettings] | None = None
    channels: dict[str, ChannelIndex] = {}
    members: dict[str, SiteMember] = {}
    """Each channel's site, as it was last published."""
    stale: set[str] = set()
    """The channels whose sites have to be reviewed."""


class Incidents(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        self._fleet = state.get("fleet", _Fleet) or _Fleet()
        self._loaded: dict[str, StoredChannel] = {}
        self._sites: dict[str, SiteMember] | None = None
        self._waiting_since: dict[str, int] = {}
        self._unsaved = False
        if self._fleet.settings != (settings := (context.settings.forecaster, context.settings.sites)):
            self._fleet.settings = settings
            self._fleet.stale |= set(self._fleet.channels)

    def handle(
        self, messages: Sequence[WeeklyLevels | Finding | AcceptShift | Event | Position], now_ns: int
    ) -> list[Message]:
        for message in messages:
            channel = self._channel(message.channel)
            placing = channel.index.placing
            if channel.take(message):
                self._fleet.stale.add(message.channel)
                self._unsaved = True
            if channel.index.placing != placing:
                self._sites = None
        urgent = any(not isinstance(message, WeeklyLevels) for message in messages)
        # A replay brings its channels one after another, so its sites are whole only at its end.
        return self.tick(now_ns) if self.context.live and urgent else []

    def tick(self, now_ns: int) -> list[Message]:
        due = [(site, names) for site, names in self._stale_sites() if not self._waits(site, names, now_ns)]
        return self._review(due[:_SITES_PER_TURN], now_ns)

    def finish(self, now_ns: int) -> list[Message]:
        return self._review(self._stale_sites(), now_ns)

    def restore(self, rows: Sequence[Message], now_ns: int) -> list[Message]:
        """What was published comes back too, so that what no longer holds is withdrawn."""
        for row in rows:
            if isinstance(row, Alert):
                if row.incident:
                    self._remember(Alert, row)
            elif isinstance(row, Incident):
                self._remember(Incident, row)
            elif isinstance(row, SiteMember):
                self._fleet.members[row.channel] = replace(row, revision=0)
            elif isinstance(row, WeeklyLevels | Finding | AcceptShift | Event | Position):
                self.handle([row], now_ns)
        return []

    def save(self) -> None:
        for channel in self._loaded.values():
            self._unsaved |= channel.save()
        if self._unsaved:
            self.state.put("fleet", self._fleet)
        self._loaded, self._unsaved = {}, False

    def _channel(self, name: str) -> StoredChannel:
        if name not in self._loaded:
            index = self._fleet.channels.setdefault(name, ChannelIndex())
            self._loaded[name] = StoredChannel(name, index, self.state)
        return self._loaded[name]

    def _assigned(self) -> dict[str, SiteMember]:
        if self._sites is None:
            channels = {name: index for name, index in self._fleet.channels.items() if index.has_results}
            self._sites = assign_sites(
                {name: index.table_site for name, index in channels.items()},
                {name: index.position for name, index in channels.items() if index.position},
                self.context.settings.sites,
            )
            for name, member in self._sites.items():
                if (old := self._fleet.members.get(name)) and old.site != member.site:
                    self._fleet.stale |= {n for n, m in self._fleet.members.items() if m.site == old.site}
        return self._sites

    def _stale_sites(self) -> list[tuple[str, list[str]]]:
        if not self._fleet.stale:
            return []
        members = self._assigned()
        self._fleet.stale &= members.keys()
        sites: dict[str, list[str]] = {
            site: [] for site in sorted({members[n].site for n in self._fleet.stale})
        }
        for name, member in members.items():
            sites.get(member.site, []).append(name)
        return list(sites.items())

    def _waits(self, site: str, channels: list[str], now_ns: int) -> bool:
        """A site waits for hydrophones that are just behind, so that the first to report is not blamed."""
        indexes = [self._fleet.channels[name] for name in channels]
        waited_ns = now_ns - self._waiting_since.setdefault(site, now_ns)
        warned_ns = max(index.warned_ns for index in indexes)
        if any(0 < warned_ns - index.until_ns < _REPORT_NS for index in indexes) and waited_ns < _REPORT_NS:
            return True
        closed = {index.closed_ns for index in indexes}
        patience_ns = 2 * self.context.settings.levels.silence_s * SECOND
        return max(closed) - WEEK in closed and (
            waited_ns < _MOMENT_NS or 0 <= now_ns - max(closed) < patience_ns
        )

    def _review(self, sites: Iterable[tuple[str, list[str]]], now_ns: int) -> list[Message]:
        results: list[Message] = []
        for site, names in sites:
            self._fleet.stale -= set(names)
            self._waiting_since.pop(site, None)
            self._unsaved = True
            hydrophones = [self._channel(name).hydrophone(alone=len(names) == 1) for name in names]
            try:
                review = review_site(site, hydrophones, self.context.settings.forecaster)
            except (ArithmeticError, LookupError, ValueError) as error:
                # The runner would drop the other sites' results too, which count as published by now.
                log.exception("%s cannot be reviewed", site)
                results.append(DeadLetter.of("incidents", site, f"internal error: {error!r}", b"", now_ns))
                continue
            for name in names:
                results += self._changes(Alert, name, [a for a in review.alerts if a.channel == name])
                results += self._move(
                    replace(self._assigned()[name], compared_with=review.compared_with[name])
                )
            results += self._changes(Incident, site, review.incidents)
        return results

    def _move(self, member: SiteMember) -> list[Message]:
        """Publish a channel's site if it has changed. A site that loses its last channel has no incidents."""
        if (old := self._fleet.members.get(member.channel)) == member:
            return []
        self._fleet.members[member.channel] = member
        if old and all(other.site != old.site for other in self._assigned().values()):
            withdrawn = self._changes(Incident, old.site, list[Incident]())
            return [copy(member), *withdrawn]
        return [copy(member)]

    def _changes(self, kind: type[Result], key: str, rows: list[Result]) -> list[Result]:
        """Return what differs from the rows that were last published under a key, and remember these."""
        old, new = self._published(kind, key), {row.id: row for row in rows}
        if new != old:
            self.state.put(f"{kind.topic}/{key}", new)
        withdrawn = [_withdrawn(row) for row in old.values() if row.id not in new]
        return withdrawn + [row for row in rows if row != old.get(row.id)]

    def _remember(self, kind: type[Result], row: Result) -> None:
        if row.status != "withdrawn":
            known = self._published(kind, row.key)
            self.state.put(f"{kind.topic}/{row.key}", {**known, row.id: replace(row, revision=0)})

    def _published(self, kind: type[Result], key: str) -> dict[str, Result]:
        return self.state.get(f"{kind.topic}/{key}", dict[str, kind]) or {}  # type: ignore[valid-type]


def _withdrawn(row: Result) -> Result:
    summary = f"Withdrawn after newer data: {row.summary}"
    return replace(row, status="withdrawn", cleared_ns=row.cleared_ns or row.updated_ns, summary=summary)
