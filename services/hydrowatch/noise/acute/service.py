"""The acute service reads every channel's minutes and imported rows, and publishes findings.

One instance serves the whole fleet, because ``gain`` compares the hydrophones of a site.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from msgspec import Struct

from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Finding
from hydrowatch.core.messages.corrections import PrunedWeek, RemovedMinutes
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event, Position, latest_positions
from hydrowatch.core.messages.levels import ImportedWeek, MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.names import matches
from hydrowatch.core.rows import Complete
from hydrowatch.core.service import Context, Results, Service
from hydrowatch.core.spans import Span
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, HOUR, LATEST, MINUTE, SECOND, WEEK, week_start
from hydrowatch.noise.acute.gain import SAMPLE_NS
from hydrowatch.noise.acute.history import History
from hydrowatch.noise.acute.loud import warn_once
from hydrowatch.noise.acute.readings import Digester
from hydrowatch.noise.acute.usual import DAYS
from hydrowatch.noise.acute.walk import ALL_TIME, Walk
from hydrowatch.noise.acute.watches import ChannelWalk, SiteWalk
from hydrowatch.noise.sites import assign_sites

log = logging.getLogger(__name__)

_REPLAY_SPAN_NS = 16 * DAY
"""In a replay, a channel is judged and its minutes leave the state once this much of it waits."""
_AT_ONCE = 1440
"""So many minutes are digested together."""


class _Watched(Struct):
    until_ns: int = 0
    """The end of its newest minute, or of the first minute of its newest imported row."""
    table_site: str = ""
    site: list[str] = []
    rules: list[str] = []
    """The names of the limits that apply to it."""
    event_ends_ns: dict[str, int] = {}
    """Where each entry of the log ended, so that the time is judged again if the entry is shortened."""
    stale: Span | None = None
    uncompared: Span | None = None
    """The span that has changed since it was last compared with the other hydrophones of its site."""


class Acute(Service):
    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        names = state.get("channels", list[str]) or []
        self._channels = {name: state.get(f"channel/{name}", _Watched) or _Watched() for name in names}
        self._saved_count = len(names)
        self._digester, self._limits = Digester(context.settings), context.settings.acute.limits
        self._histories: dict[str, History] = {}
        self._unsaved: set[str] = set()
        self._waiting = {
            name for name, channel in self._channels.items() if channel.stale or channel.uncompared
        }
        self._placed, self._swept_ns = False, 0

    def handle(self, messages: Sequence[Message], now_ns: int) -> Results:
        results: list[Message | Complete] = []
        if not self.context.live:  # The minutes of earlier batches can be read again by now.
            due = [
                n for n in self._waiting if (s := self._channels[n].stale) and s[1] - s[0] >= _REPLAY_SPAN_NS
            ]
            results += self._judge(now_ns, due)
            for name in due:
                self._history(name).drop_old(now_ns)
        minutes = defaultdict(list)
        for message in messages:
            if isinstance(message, MinuteLevels):
                minutes[message.channel].append(message)
            else:
                self._note(message)
        ordered = [minute for own in minutes.values() for minute in own]
        digests = (
            d
            for at in range(0, len(ordered), _AT_ONCE)
            for d in self._digester.digest(ordered[at : at + _AT_ONCE])
        )
        for name, own in minutes.items():
            if changed := self._history(name).add([next(digests) for _ in own]):
                channel = self._change(name, (min(changed), max(changed) + 1))
                channel.until_ns = max(channel.until_ns, max(changed) + MINUTE)
        return results + self._judge(now_ns) if self.context.live else results

    def tick(self, now_ns: int) -> Results:
        return self.finish(now_ns) if now_ns - self._swept_ns >= HOUR else self._judge(now_ns)

    def finish(self, now_ns: int) -> Results:
        results, self._swept_ns = self._judge(now_ns), now_ns
        for name in self._channels:
            self._history(name).drop_old(now_ns)
        used = {rule for channel in self._channels.values() for rule in channel.rules}
        for rule in sorted(self._limits.keys() - used) if self._channels else ():
            warn_once(f'the limit "{rule}" is not checked, as its `where` matches no channel or site so far')
        return results

    def owns(self, row: Finding) -> bool:
        """The findings of pruned weeks cannot be made again, so they stand."""
        if row.pattern not in ACUTE_PATTERNS:
            return False
        return all(
            week.week_ns != week_start(row.onset_ns) for week in self.rows.read(PrunedWeek, row.channel)
        )

    def save(self) -> None:
        for name in self._unsaved:
            self.state.put(f"channel/{name}", self._channels[name])
        for history in self._histories.values():
            history.save()
        if len(self._channels) != self._saved_count:
            self.state.put("channels", sorted(self._channels))
        self._unsaved, self._saved_count = set(), len(self._channels)

    def _history(self, name: str) -> History:
        if name not in self._histories:
            self._histories[name] = History(name, self, self._digester)
        return self._histories[name]

    def _change(self, name: str, span: Span) -> _Watched:
        channel = self._channels.setdefault(name, _Watched())
        self._placed &= channel.until_ns > 0
        channel.stale, channel.uncompared = _joined(span, channel.stale), _joined(span, channel.uncompared)
        self._waiting.add(name)
        self._unsaved.add(name)
        return channel

    def _note(self, message: Message) -> None:
        name = message.key
        if isinstance(message, ImportedLevels):
            self._history(name).add_week(message.time_ns)
            channel = self._change(name, (message.time_ns, message.time_ns + WEEK))
            last_s = int.from_bytes(message.offsets[-4:], "little")
            channel.until_ns = max(channel.until_ns, message.time_ns + last_s * SECOND + MINUTE)
        elif isinstance(message, RemovedMinutes):
            self._history(name).read_log()
            self._change(name, (message.start_ns, message.end_ns))
        elif isinstance(message, Event) and message.kind != "note":
            self._history(name).read_log()
            end_ns = message.end_ns or (message.start_ns if message.kind == "new-sensor" else LATEST)
            channel = self._change(name, (message.start_ns, min(end_ns + DAYS * DAY, LATEST)))
            self._change(name, (message.start_ns, channel.event_ends_ns.get(message.id, 0)))
            channel.event_ends_ns[message.id] = end_ns
        elif isinstance(message, Position):
            self._placed = False
        elif isinstance(message, ImportedWeek) and message.site:
            self._change(name, (LATEST, 0)).table_site, self._placed = message.site, False

    def _place(self) -> None:
        """Give each channel its site and its limits. Where those change, all its time is judged again."""
        known = {name: channel.table_site for name, channel in self._channels.items() if channel.until_ns}
        positions = latest_positions(one for name in known for one in self.rows.read(Position, name))
        members, sites = assign_sites(known, positions, self.context.settings.sites), defaultdict(list)
        for name, member in members.items():
            sites[member.site].append(name)
        for name, member in members.items():
            channel, site = self._channels[name], sites[member.site]
            rules = [
                rule
                for rule, limit in self._limits.items()
                if matches(name, limit.where) or matches(member.site, limit.where)
            ]
            if (rules, site) != (channel.rules, channel.site):
                channel.rules, channel.site = rules, site
                self._change(name, ALL_TIME)
        self._placed = True

    def _judge(self, now_ns: int, only: list[str] | None = None) -> list[Message | Complete]:
        """Judge what has changed. With ``only``, judge those channels and compare none."""
        if not self._placed:
            self._place()
        results: list[Message | Complete] = []
        names = sorted(self._waiting if only is None else only)
        self._unsaved.update(names)
        for name in names:
            if (channel := self._channels[name]).stale and channel.until_ns:
                walk = ChannelWalk(self._history(name), channel.rules, self)
                if only is not None and channel.stale[0] < walk.head.at_ns:
                    continue  # Days that come out of order are judged once, at the end of the replay.
                results += _run(walk, channel.stale, channel.until_ns, now_ns)
            channel.stale = None
        if only is None:
            for site in {tuple(self._channels[name].site) for name in names}:
                results += self._compare(site, now_ns)
            self._waiting = set()
        return results

    def _compare(self, site: Sequence[str], now_ns: int) -> Results:
        members = [self._channels[name] for name in site]
        spans = [member.uncompared for member in members if member.uncompared]
        for member in members:
            member.uncompared = None
        # A hydrophone that has been left alone is gone through once, to withdraw what was found of it.
        if not (spans and len(site) > 1) and ALL_TIME not in spans:
            return []
        ends_ns = [member.until_ns for member in members]  # One that is just behind the others is waited for.
        until_ns = max(min(ends_ns), max(ends_ns) - SAMPLE_NS) // SAMPLE_NS * SAMPLE_NS
        return _run(SiteWalk([*map(self._history, site)], self), reduce(_joined, spans), until_ns, now_ns)


def _run(walk: Walk, stale: Span, until_ns: int, now_ns: int) -> Results:
    try:
        return walk.run(stale, until_ns)
    except (ArithmeticError, LookupError, ValueError) as error:
        name = " and ".join(walk.histories)
        log.exception("%s cannot be judged", name)  # The other channels must not suffer.
        return [DeadLetter.of("acute", name, f"internal error: {error!r}", b"", now_ns)]


def _joined(span: Span, other: Span | None) -> Span:
    return (min(span[0], other[0]), max(span[1], other[1])) if other else span
