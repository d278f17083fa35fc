"""The forecaster service reads weekly levels, accepts and events, and writes forecasts and findings."""

import logging
from collections.abc import Sequence

from msgspec import Struct, structs

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import AcceptShift, Alert, Finding
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import LATEST, WEEK, iso, week_number, week_start
from hydrowatch.noise.forecaster.history import SeriesHistory
from hydrowatch.noise.forecaster.operator_log import OperatorLog

log = logging.getLogger(__name__)

WEEKS_PER_TURN = 150
"""How many weeks a live process judges, over all its channels, before it returns to the stream."""
_REDO_AT_ONCE = 3


class _Band(Struct):
    pages: list[int] = []
    stale_from: int | None = None


class _Index(Struct):
    settings: ForecasterSettings
    bands: dict[str, _Band] = {}
    accepts: dict[str, int] = {}
    """When each accepted alert takes effect, by id."""
    events: dict[str, Event] = {}
    handed_over: bool = False
    """False in state saved by 0.1.0, whose alerts the incidents service has not been given."""


class _WorkBudget:
    """The work left in the runner's present turn. All calls of one turn carry the same time."""

    now_ns, weeks = 0, 0


class Forecaster(Service):
    """The service retrains a series whenever one of its weeks closes or is revised."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings = context.settings.forecaster
        self._index = state.get("index", _Index) or _Index(settings, handed_over=True)
        self._histories: dict[str, SeriesHistory] = {}
        self._used: set[str] = set()
        self._failed: set[str] = set()
        """These bands raised an error, and are not tried again until they get another week."""
        if self._index.settings != settings:
            self._index.settings = settings
            for band in self._index.bands:
                self._series(band).mark_stale(0)

    def handle(self, messages: Sequence[WeeklyLevels | AcceptShift | Event], now_ns: int) -> list[Message]:
        for message in messages:
            if isinstance(message, AcceptShift):
                self._accept(message)
            elif isinstance(message, Event):
                self._note(message)
            elif message.week_ns != week_start(message.week_ns) or message.week_ns > LATEST - 2 * WEEK:
                raise InputError(f"{iso(message.week_ns)} is not the start of a week")
            else:
                self._series(message.band).put(message)
                self._failed.discard(message.band)
        if self.context.live:
            return self.tick(now_ns)
        # A replay that revises old weeks will revise the next ones too, so that work waits for its end.
        bands = [band for band in self._stale_bands() if self._series(band).weeks_to_redo() <= _REDO_AT_ONCE]
        return [result for band in bands for result in self._advance(band, now_ns)[0]]

    def tick(self, now_ns: int) -> list[Message]:
        if _WorkBudget.now_ns != now_ns:
            _WorkBudget.now_ns, _WorkBudget.weeks = now_ns, WEEKS_PER_TURN
        results = self._hand_over()
        for band in self._stale_bands():
            if _WorkBudget.weeks > 0:
                more, weeks = self._advance(band, now_ns, _WorkBudget.weeks)
                results += more
                _WorkBudget.weeks -= weeks
        return results

    def finish(self, now_ns: int) -> list[Message]:
        results = self._hand_over()
        return results + [result for band in self._stale_bands() for result in self._advance(band, now_ns)[0]]

    def restore(
        self, rows: Sequence[WeeklyLevels | AcceptShift | Event | Finding], now_ns: int
    ) -> list[Message]:
        """Stored alerts keep their ids, also those of 0.1.0. One that is not found again is withdrawn."""
        for row in rows:
            if isinstance(row, Finding) and row.status != "withdrawn" and row.model is not None:
                self._series(row.band).inherit(Alert(**structs.asdict(_finding(row))))
                self._index.handed_over &= not isinstance(row, Alert) or row.incident is not None
        return self.handle([row for row in rows if not isinstance(row, Finding)], now_ns)

    def withdraw(self, rows: Sequence[Forecast | Baseline]) -> list[Message]:
        return [
            type(row)(channel=row.channel, band=row.band, week_ns=row.week_ns, status="withdrawn")
            for row in rows
            if row.status != "withdrawn"
        ]

    def save(self) -> None:
        for band in self._used:
            history, saved = self._histories[band], self._index.bands[band]
            saved.pages, saved.stale_from = (
                sorted({*saved.pages, *history.save(self.state)}),
                history.stale_from,
            )
        if self._used:
            self.state.put("index", self._index)
        # Years of results on thousands of series need not stay in memory between their weeks.
        self._histories, self._used = {band: self._histories[band] for band in self._used}, set()

    def _accept(self, accept: AcceptShift) -> None:
        """An accept may arrive before its alert. If an alert has several accepts, the earliest holds."""
        if accept.as_of_ns < self._index.accepts.get(accept.alert_id, LATEST):
            self._index.accepts[accept.alert_id] = accept.as_of_ns
            self.state.put("index", self._index)
            for history in map(self._series, self._index.bands):
                for number, result in history.assessed.items():
                    if any(alert.id == accept.alert_id for alert in result.alerts):
                        history.mark_stale(max(number, week_number(accept.as_of_ns) - 1))

    def _note(self, event: Event) -> None:
        """Only new sensors matter here, because the percentiles have left the other logged time out."""
        if event.kind == "new-sensor" and event.revision >= self._index.events.get(event.id, event).revision:
            histories = [self._series(band) for band in self._index.bands]
            self._index.events[event.id] = event
            self.state.put("index", self._index)
            for history in histories:
                history.set_log(OperatorLog.of(self._index.events.values()))

    def _hand_over(self) -> list[Message]:
        if self._index.handed_over:
            return []
        self._index.handed_over = True
        return [_finding(alert) for band in self._index.bands for alert in self._series(band).alerts.values()]

    def _advance(self, band: str, now_ns: int, limit: int | None = None) -> tuple[list[Message], int]:
        history, series = self._series(band), f"{self.key} {band} Hz"
        try:
            results, weeks = history.advance(self._index.accepts, limit)
        except (ArithmeticError, LookupError, ValueError) as error:
            # The runner would drop the other bands' results too, which count as published by now.
            log.exception("%s cannot be judged", series)
            self._failed.add(band)
            return [DeadLetter.of("forecaster", series, f"internal error: {error!r}", b"", now_ns)], 0
        if failed := [row for row in results if isinstance(row, Baseline) and row.status == "failed"]:
            last = failed[-1]
            log.warning(
                "%s: training failed (%s), so baseline %s stays in use", series, last.note, last.model
            )
        return [_finding(row) if isinstance(row, Alert) else row for row in results], weeks

    def _stale_bands(self) -> list[str]:
        bands = {band: self._histories.get(band, saved) for band, saved in self._index.bands.items()}
        return [band for band in bands if bands[band].stale_from is not None and band not in self._failed]

    def _series(self, band: str) -> SeriesHistory:
        if band not in self._histories:
            saved = self._index.bands.setdefault(band, _Band())
            history = SeriesHistory(self.key, band, self._index.settings)
            history.load(self.state, saved.pages)
            history.stale_from, history.log = saved.stale_from, OperatorLog.of(self._index.events.values())
            self._histories[band] = history
        self._used.add(band)
        return self._histories[band]


def _finding(alert: Finding) -> Finding:
    return Finding(**{name: getattr(alert, name) for name in Finding.__struct_fields__})
