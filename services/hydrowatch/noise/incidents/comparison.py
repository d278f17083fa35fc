"""The comparison finds the hydrophones of a site that leave the others, in one band."""

from collections.abc import Sequence
from hashlib import sha256
from heapq import heappop, heappush
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.times import WEEK, iso_date, week_start
from hydrowatch.noise.incidents import differences
from hydrowatch.noise.incidents.departures import WEEKS_PER_YEAR, Departure
from hydrowatch.noise.incidents.differences import Array, Changes
from hydrowatch.noise.incidents.records import Hydrophone

_NEIGHBOURS = 3
"""In a large site, a hydrophone is compared with this many on either side of it in the order of names."""
_TESTS_A_WEEK = 30
"""The threshold allows for the many onsets tried, and leaves most of the false alerts to the baseline."""
_CONFIRMED = 0.75
"""The chance that two partners both mislead is about that of one, to the inverse of this power."""
_ONE_WEEK = 2
"""A single week must exceed the thresholds by this factor."""
_USUAL_WEEKS, _SAME_TIME = 13, 0.9
_SMALL = 3
"""A departure is small up to this many times ``min_shift_db``."""


class _Detection(NamedTuple):
    week: int
    weakness: float
    row: int
    sign: int
    length: int
    partners: list[int]


class Comparison:
    """Rows are the hydrophones that have the band, and columns are weeks from ``first_ns`` on."""

    def __init__(self, site: Sequence[Hydrophone], band: str, settings: ForecasterSettings) -> None:
        self.band, self._settings = band, settings
        self._site = [hydrophone for hydrophone in site if hydrophone.series.get(band)]
        self._rows = {hydrophone.name: row for row, hydrophone in enumerate(self._site)}
        starts = [week_ns for hydrophone in self._site for week_ns in hydrophone.series[band]]
        self.first_ns = min(starts)
        self._levels = np.full((len(self._site), self.column(max(starts)) + 1), np.nan)
        self._restarts = [self._fill(row) for row in range(len(self._site))]
        self._levels[self._short_weeks()] = np.nan
        self._trusted = self._levels.copy()
        """The levels without the weeks of departures, and with accepted shifts taken off."""
        self._settled, self._learned = [0] * len(self._site), [0] * len(self._site)
        """The week after each hydrophone's last departure, and after the last that was learned."""
        self._changes: dict[tuple[int, int], Changes] = {}

    def column(self, time_ns: int) -> int:
        return (time_ns - self.first_ns) // WEEK

    def week_ns(self, column: int) -> int:
        return self.first_ns + column * WEEK

    def alert_id(self, departure: Departure) -> str:
        digest = sha256(f"{departure.channel}\0{self.band}\0{departure.sign}\0site".encode()).hexdigest()
        return f"{iso_date(self.week_ns(departure.raised)).replace('-', '')}-{digest[:8]}"

    def partners(self, channel: str) -> list[Hydrophone]:
        return (
            [self._site[row] for row in self._neighbours(self._rows[channel])]
            if channel in self._rows
            else []
        )

    def shared_before(self, channel: str, partner: str, time_ns: int) -> Array:
        """Return the pair's weekly differences before a time, back to the last change of a sensor."""
        row, other, end = self._rows[channel], self._rows[partner], max(self.column(time_ns), 0)
        start = max([0, *(week for week in self._restarts[row] + self._restarts[other] if week <= end)])
        shared: Array = (self._levels[row] - self._levels[other])[start:end]
        return shared[np.isfinite(shared)]

    def departures(self) -> list[Departure]:
        """Go through the weeks in order. No departure is raised on evidence from after its week."""
        found: list[Departure] = []
        passing: list[tuple[int, int, int, Array]] = []
        pending = {row: self._detect(row, 0) for row in range(len(self._site))}
        while (first := min(filter(None, pending.values()), default=None)) or passing:
            if passing and (not first or passing[0][0] <= first.week):
                week, row, onset, levels = heappop(passing)
                self._trusted[row, onset:week], self._learned[row] = levels, week
            else:
                assert first
                first, certain = self._suspect(first) if len(first.partners) == 1 else (first, True)
                found.append(departure := self._follow(first, certain))
                week, row, onset = first.week, first.row, departure.onset
                end = self._settled[row] = (
                    len(self._levels.T) if departure.outcome == "open" else departure.now + 1
                )
                # A small departure that passes may be a season of its own, so it is learned once it is over.
                if departure.outcome == "ended" and departure.peak_db < _SMALL * self._settings.min_shift_db:
                    heappush(passing, (end, row, onset, self._trusted[row, onset:end].copy()))
                self._trusted[row, onset:end] = np.nan
                if departure.outcome in ("accepted", "lasted"):
                    self._trusted[row, end:] -= departure.size()[0]
            self._changes = {pair: known for pair, known in self._changes.items() if row not in pair}
            pending |= {other: self._detect(other, week) for other in (row, *self._neighbours(row))}
        return found

    def _fill(self, row: int) -> list[int]:
        """Enter a hydrophone's levels, and return the weeks from which a new sensor or origin is in use."""
        hydrophone, restarts, origin = self._site[row], [], None
        for week_ns, week in sorted(hydrophone.series[self.band].items()):
            if week.p10 is not None:
                self._levels[row, self.column(week_ns)] = week.p10 if len(week.origin) < 2 else np.nan
                if origin not in (None, week.origin):
                    restarts.append(self.column(week_ns))
                origin = week.origin
        for event in hydrophone.events:
            if event.kind == "new-sensor" and 0 <= (column := self.column(event.start_ns)) < len(
                self._levels.T
            ):
                restarts.append(column)
                if event.start_ns != week_start(event.start_ns):
                    self._levels[row, column] = np.nan
        return restarts

    def _short_weeks(self) -> NDArray[np.bool_]:
        """Flag the weeks in which a hydrophone missed time that another had, and so heard other weather."""
        shares = np.zeros_like(self._levels)
        for row, hydrophone in enumerate(self._site):
            if (columns := np.flatnonzero(np.isfinite(self._levels[row]))).size:
                weeks = (hydrophone.series[self.band][self.week_ns(column)] for column in columns.tolist())
                coverage = np.array([week.coverage or 1 for week in weeks])
                shares[row, columns] = coverage / differences.running_median(coverage, _USUAL_WEEKS)
        return np.asarray(shares < _SAME_TIME * np.minimum(shares.max(axis=0), 1))

    def _neighbours(self, row: int) -> list[int]:
        return sorted(
            {(row + step) % len(self._site) for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)} - {row}
        )

    def _pair(self, row: int, other: int) -> tuple[Array, list[int]]:
        return self._trusted[row] - self._trusted[other], self._restarts[row] + self._restarts[other]

    def _changes_of(self, row: int, other: int) -> Changes:
        if (pair := (min(row, other), max(row, other))) not in self._changes:
            self._changes[pair] = new = differences.changes(*self._pair(*pair))
            # No change can begin within a departure that is over.
            onsets = np.arange(len(new.score))[:, None, None] - np.arange(differences.LOOKBACK_WEEKS)
            new.score[...] *= onsets >= max(self._learned[row], self._learned[other])
        found = self._changes[pair]
        return found if row < other else Changes(-found.size_db, -found.score)

    def _detect(self, row: int, start: int) -> _Detection | None:
        """Find the first week from ``start`` on in which a hydrophone differs from its partners."""
        if not (others := self._neighbours(row)):
            return None
        sizes, scores = np.stack([self._changes_of(row, other) for other in others], axis=1)[:, :, start:]
        tested = np.isfinite(scores[:, :, 0, 0])
        count = tested.sum(axis=0)[:, None, None]
        chance = self._settings.false_alerts_per_year / WEEKS_PER_YEAR / _TESTS_A_WEEK
        alone, confirmed = (-NormalDist().inv_cdf(p / 2) for p in (chance, chance**_CONFIRMED))
        factor = np.r_[_ONE_WEEK, np.ones(differences.LOOKBACK_WEEKS - 1)]
        needed = np.where(count > 1, confirmed, alone) * factor
        detections = []
        for sign in (-1, 1):
            agree = sign * scores > needed
            votes = agree.sum(axis=0)
            size = sign * np.where(agree, sizes, 0).sum(axis=0) / np.maximum(votes, 1)
            passed = (3 * votes > 2 * count) & (size >= self._settings.min_shift_db * factor)
            for week in np.flatnonzero(passed.any(axis=(1, 2)))[:1].tolist():
                strength = np.where(agree[:, week] & passed[week], sign * scores[:, week], 0).sum(axis=0)
                shape, lag = np.unravel_index(strength.argmax(), strength.shape)
                partners = [other for i, other in enumerate(others) if agree[i, week, shape, lag]]
                detections.append(
                    _Detection(start + week, -strength.max(), row, sign, int(lag) + 1, partners)
                )
        return min(detections, default=None)

    def _suspect(self, found: _Detection) -> tuple[_Detection, bool]:
        """Choose one of two that moved apart, and tell whether its own baseline bears the choice out."""
        both = [found, found._replace(row=found.partners[0], sign=-found.sign, partners=[found.row])]
        onset = self._onset(found)
        if len(alerting := [one for one in both if self._left_its_baseline(one, onset)]) == 1:
            return alerting[0], True

        def moved_db(one: _Detection) -> float:
            before, since = np.split(self._trusted[one.row, : one.week + 1], [onset])
            return one.sign * float(np.nanmean(since) - before[np.isfinite(before)][-4:].mean())

        return max(both, key=moved_db), False

    def _left_its_baseline(self, found: _Detection, onset: int) -> bool:
        return any(
            finding.band == self.band
            and finding.direction == ("low" if found.sign < 0 else "high")
            and onset - SHARED_WEEKS <= self.column(finding.onset_ns) <= found.week + SHARED_WEEKS
            for finding in self._site[found.row].findings
            if finding.pattern != "early-warning"
        )

    def _onset(self, found: _Detection) -> int:
        shared = (np.isfinite(self._pair(found.row, other)[0][: found.week + 1]) for other in found.partners)
        return max(int(np.flatnonzero(weeks)[-found.length]) for weeks in shared)

    def _follow(self, found: _Detection, certain: bool) -> Departure:
        onset, offsets, scatters, us = max(self._onset(found), self._settled[found.row]), [], [], []
        for other in found.partners:
            pair, restarts = self._pair(found.row, other)
            run = next(run for run in differences.shared_runs(pair, restarts) if found.week in run)
            known = differences.references(pair[run])
            before = differences.Reference(
                *(v[np.searchsorted(run, found.week) + 1 - found.length] for v in known)
            )
            offsets.append(np.where(np.arange(len(pair)) <= run[-1], pair - before.mean_db, np.nan))
            scatters.append(float(np.sqrt(before.white_db2 + before.wander_db2)))
            us.append(float(np.sqrt(before.variance(1, 0))))
        hydrophone, names = self._site[found.row], [self._site[other].name for other in found.partners]
        departure = Departure(
            hydrophone.name, names, found.sign, onset, found.week, median(scatters), median(us), certain
        )
        episode = hydrophone.name, self.band, "low" if found.sign < 0 else "high", self.week_ns(onset)
        name = self.alert_id(departure)
        replaced = self._replaced(found)
        for week, column in enumerate(np.transpose(offsets)[onset:replaced].tolist(), onset):
            if known_db := [offset for offset in column if offset == offset]:
                departure.add(week, median(known_db), self._settings.min_shift_db)
                if week >= found.week and departure.outcome == "open":
                    if any(a.covers(*episode, self.week_ns(week + 1), name) for a in hydrophone.accepts):
                        departure.outcome = "accepted"
                    elif (
                        len(departure.weeks) >= self._settings.accept_after_weeks and not departure.size()[2]
                    ):
                        departure.outcome = "lasted"
                if departure.outcome != "open":
                    return departure
        if replaced is not None:
            departure.outcome, departure.now = "replaced", replaced - 1
        return departure

    def _replaced(self, found: _Detection) -> int | None:
        """Return the week from which a hydrophone, or each of its partners, has another sensor."""
        own, *others = (
            min((week for week in self._restarts[row] if week > found.week), default=np.inf)
            for row in (found.row, *found.partners)
        )
        return None if (week := min(own, max(others))) == np.inf else int(week)
