"""The forecaster service: weekly levels and accepts in; forecasts, baselines and alerts out."""

import logging
from collections.abc import Sequence

from msgspec import Struct

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import AcceptShift
from hydrowatch.core.messages.baselines import Baseline
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context, Service, State
from hydrowatch.core.times import LATEST, WEEK, iso, week_start
from hydrowatch.noise.forecaster.records import week_number
from hydrowatch.noise.forecaster.timeline import Timeline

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


class _Turn:
    """The work left in the runner's present turn. All calls of one turn carry the same time."""

    now_ns, weeks = 0, 0


class Forecaster(Service):
    """Retrains whenever a week closes or is revised: on other nights there is nothing new to learn."""

    def __init__(self, key: str, state: State, context: Context) -> None:
        super().__init__(key, state, context)
        settings = context.settings.forecaster
        self._index = state.get("index", _Index) or _Index(settings)
        self._timelines: dict[str, Timeline] = {}
        self._used: set[str] = set()
        self._stuck: set[str] = set()
        """Bands that are not tried again until they get another week."""
        if self._index.settings != settings:
            self._index.settings = settings
            for band in self._index.bands:
                self._timeline(band).rewind(0)

    def handle(self, messages: Sequence[WeeklyLevels | AcceptShift], now_ns: int) -> list[Message]:
        for message in messages:
            if isinstance(message, AcceptShift):
                self._accept(message)
            elif message.week_ns != week_start(message.week_ns) or message.week_ns > LATEST - 2 * WEEK:
                raise InputError(f"{iso(message.week_ns)} is not the start of a week")
            else:
                self._timeline(message.band).put(message)
                self._stuck.discard(message.band)
        if self.context.live:
            return self.tick(now_ns)
        # A replay that revises old weeks will revise the next ones too, so that work waits for its end.
        bands = [band for band in self._stale_bands() if self._timeline(band).redone() <= _REDO_AT_ONCE]
        return [result for band in bands for result in self._advance(band, now_ns)[0]]

    def tick(self, now_ns: int) -> list[Message]:
        if _Turn.now_ns != now_ns:
            _Turn.now_ns, _Turn.weeks = now_ns, WEEKS_PER_TURN
        results: list[Message] = []
        for band in self._stale_bands():
            if _Turn.weeks > 0:
                more, weeks = self._advance(band, now_ns, _Turn.weeks)
                results += more
                _Turn.weeks -= weeks
        return results

    def finish(self, now_ns: int) -> list[Message]:
        return [result for band in self._stale_bands() for result in self._advance(band, now_ns)[0]]

    def save(self) -> None:
        for band in self._used:
            timeline, saved = self._timelines[band], self._index.bands[band]
            saved.pages, saved.stale_from = (
                sorted({*saved.pages, *timeline.save(self.state)}),
                timeline.stale_from,
            )
        if self._used:
            self.state.put("index", self._index)
        # Years of verdicts on thousands of series need not stay in memory between their weeks.
        self._timelines, self._used = {band: self._timelines[band] for band in self._used}, set()

    def _accept(self, accept: AcceptShift) -> None:
        """It may come before its alert does, and of several for one alert the earliest holds."""
        if accept.as_of_ns < self._index.accepts.get(accept.alert_id, LATEST):
            self._index.accepts[accept.alert_id] = accept.as_of_ns
            self.state.put("index", self._index)
            for timeline in map(self._timeline, self._index.bands):
                for number, verdict in timeline.verdicts.items():
                    if any(alert.id == accept.alert_id for alert in verdict.alerts):
                        timeline.rewind(max(number, week_number(accept.as_of_ns) - 1))

    def _advance(self, band: str, now_ns: int, limit: int | None = None) -> tuple[list[Message], int]:
        timeline, series = self._timeline(band), f"{self.key} {band} Hz"
        try:
            results, weeks = timeline.advance(self._index.accepts, limit)
        except (ArithmeticError, LookupError, ValueError) as error:
            # The runner would drop the other bands' results too, which count as published by now.
            log.exception("%s cannot be judged", series)
            self._stuck.add(band)
            return [DeadLetter.of("forecaster", series, f"internal error: {error!r}", b"", now_ns)], 0
        if failed := [row for row in results if isinstance(row, Baseline) and row.status == "failed"]:
            last = failed[-1]
            log.warning(
                "%s: training failed (%s), so baseline %s stays in use", series, last.note, last.model
            )
        return results, weeks

    def _stale_bands(self) -> list[str]:
        bands = {band: self._timelines.get(band, saved) for band, saved in self._index.bands.items()}
        return [band for band in bands if bands[band].stale_from is not None and band not in self._stuck]

    def _timeline(self, band: str) -> Timeline:
        if band not in self._timelines:
            saved = self._index.bands.setdefault(band, _Band())
            timeline = Timeline(self.key, band, self._index.settings)
            timeline.load(self.state, saved.pages)
            timeline.stale_from = saved.stale_from
            self._timelines[band] = timeline
        self._used.add(band)
        return self._timelines[band]
