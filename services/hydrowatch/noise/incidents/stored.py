"""One channel's input to the incidents service, as that service saves it."""

from msgspec import Struct
from msgspec.structs import replace

from hydrowatch.core.messages.alerts import AcceptShift, Finding
from hydrowatch.core.messages.incidents import Event, Position
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.service import State
from hydrowatch.core.times import LATEST, WEEK, week_start
from hydrowatch.noise.incidents.records import Hydrophone, Week

_PAGE_NS = 16 * WEEK
"""Weeks are saved in pages, so that a new week does not rewrite the years before it."""

_Page = dict[tuple[str, int], tuple[int, Week]]
"""The revision and the content of each band's week."""


class ChannelIndex(Struct):
    """The little of a channel that stays in memory."""

    pages: set[int] = set()
    closed_ns: int = 0
    """The end of its latest closed week."""
    table_site: str = ""
    table_site_rank: tuple[int, int] = (0, 0)
    """The revision and the week that named the site. The latest import holds."""
    position: Position | None = None
    has_results: bool = False
    until_ns: int = 0
    """The end of the latest minute in its weeks."""
    warned_ns: int = 0
    """When its open early warning was first raised, or 0. While one is open, each new day matters."""

    @property
    def placing(self) -> object:
        """All that the channel's site depends on."""
        return self.has_results, self.table_site, self.position


class _Notes(Struct):
    findings: dict[str, Finding] = {}
    accepts: dict[str, AcceptShift] = {}
    events: dict[str, Event] = {}


class StoredChannel:
    def __init__(self, name: str, index: ChannelIndex, state: State) -> None:
        self.name, self.index, self._state = name, index, state
        self._pages: dict[int, _Page] = {}
        self._notes = state.get(f"notes/{name}", _Notes) or _Notes()
        self._unsaved_pages: set[int] = set()
        self._unsaved_notes = self._index_changed = False

    def take(self, message: WeeklyLevels | Finding | AcceptShift | Event | Position) -> bool:
        """Keep a message unless a newer one is known, and tell whether it may change the site's results."""
        if isinstance(message, WeeklyLevels):
            return self._take_week(message)
        if isinstance(message, Position):
            if message.revision >= (self.index.position or message).revision:
                self.index.position = message
            return True
        self._unsaved_notes, notes = True, self._notes
        if isinstance(message, AcceptShift):
            known = notes.accepts.get(message.alert_id, message)
            notes.accepts[message.alert_id] = min(known, message, key=lambda a: (a.as_of_ns, a.revision))
        elif isinstance(message, Event):
            if message.revision >= notes.events.get(message.id, message).revision:
                notes.events[message.id] = message
        elif message.revision >= notes.findings.get(message.id, message).revision:
            notes.findings[message.id] = message
            self.index.has_results = True
            warnings = [
                f for f in notes.findings.values() if f.pattern == "early-warning" and not f.cleared_ns
            ]
            self.index.warned_ns = (self.index.warned_ns or warnings[0].raised_ns) if warnings else 0
        return True

    def hydrophone(self, alone: bool = False) -> Hydrophone:
        """The weeks of a channel that is ``alone`` are read only if it has findings to label."""
        hydrophone = Hydrophone(
            self.name,
            findings=[f for _, f in sorted(self._notes.findings.items()) if f.status != "withdrawn"],
            accepts={name: _timed(accept) for name, accept in self._notes.accepts.items()},
            events=[event for event in self._notes.events.values() if event.status != "withdrawn"],
        )
        for number in sorted(self.index.pages) if hydrophone.findings or not alone else ():
            for (band, week_ns), (_, week) in self._page(number).items():
                hydrophone.series.setdefault(band, {})[week_ns] = week
        return hydrophone

    def save(self) -> bool:
        """Save what has changed, and tell whether the index has changed too."""
        for number in self._unsaved_pages:
            self._state.put(f"weeks/{self.name}/{number}", self._pages[number])
        if self._unsaved_notes:
            self._state.put(f"notes/{self.name}", self._notes)
        return self._index_changed

    def _take_week(self, levels: WeeklyLevels) -> bool:
        if levels.week_ns != week_start(levels.week_ns) or levels.week_ns > LATEST - 2 * WEEK:
            return False  # The forecaster reports it.
        number, slot, week = levels.week_ns // _PAGE_NS, (levels.band, levels.week_ns), Week.of(levels)
        page, index = self._page(number), self.index
        revision, known = page.get(slot, (0, None))
        if levels.revision < revision:
            return False
        page[slot] = levels.revision, week
        self._unsaved_pages.add(number)
        self._index_changed |= number not in index.pages
        index.pages.add(number)
        placing = index.placing
        index.has_results = True
        if levels.site and (rank := (levels.revision, levels.week_ns)) >= index.table_site_rank:
            index.table_site, index.table_site_rank, self._index_changed = levels.site, rank, True
        index.until_ns = max(index.until_ns, levels.until_ns or 0)
        if week.closed:
            index.closed_ns = max(index.closed_ns, levels.week_ns + WEEK)
        matters = week.closed or bool(index.warned_ns) or (known is not None and known.closed)
        return (week != known and matters) or index.placing != placing

    def _page(self, number: int) -> _Page:
        if number not in self._pages:
            saved = (
                self._state.get(f"weeks/{self.name}/{number}", _Page) if number in self.index.pages else None
            )
            self._pages[number] = saved or {}
        return self._pages[number]


def _timed(accept: AcceptShift) -> AcceptShift:
    """An accept that does not say when it was given has that time as its revision, in microseconds."""
    stamped = accept.accepted_ns is None and 10**15 < accept.revision < LATEST // 1000
    return replace(accept, accepted_ns=accept.revision * 1000) if stamped else accept
