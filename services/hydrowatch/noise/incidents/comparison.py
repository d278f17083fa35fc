"""Finds the hydrophones of a site that leave the others, in one band."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Alert, Ending
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import week_number
from hydrowatch.noise.episodes import engine
from hydrowatch.noise.episodes.alerts import alert_id, direction, episode_alert
from hydrowatch.noise.episodes.deviations import Deviations
from hydrowatch.noise.episodes.sentences import Cause
from hydrowatch.noise.incidents.differences import UsualOffset
from hydrowatch.noise.incidents.site_levels import SiteLevels

_SHARE_OF_FALSE_ALERTS = 0.2
"""The comparison aims at this share of the allowed false alerts. It errs more where offsets wander."""
_TAIL_WEIGHT = 1 / 7
"""Too few weeks are shared to learn the tails from, so they are those of Student's t(7)."""
_PASSING_DB = 1.5
"""A smaller departure that passes may be a season of its own, so the reference learns from it."""
_RECENT_SHARE = 0.25
"""This share of the weeks may hold a change not yet found. A reference does not learn from them."""


class _Lookout(NamedTuple):
    """A hydrophone's deviations up to before week ``until``, and the weeks that may raise an alert."""

    reference: UsualOffset
    series: Deviations
    rule: engine.Rule
    earliest: int
    suspect: set[int]
    until: int


@dataclass
class _Departure:
    row: int
    episode: engine.Episode
    watch: _Lookout
    """The watch that was learned from the weeks before its onset."""
    partners: list[int]
    certain: bool
    """False if only two hydrophones were compared, and nothing else tells which of them changed."""
    offsets_db: dict[int, float]


class Comparison:
    """Follows each hydrophone's offset from its neighbours. Weeks are counted from the site's first."""

    def __init__(self, site: SiteLevels, settings: ForecasterSettings) -> None:
        self._site, self._settings, self._first = site, settings, week_number(site.first_ns)
        self._levels, self._trusted = site.levels.copy(), site.levels.copy()
        """The levels with accepted shifts taken off, and the same without the weeks of departures."""
        self._settled = [0] * len(site.levels)
        """The week after each hydrophone's last departure."""
        self._watches: dict[int, _Lookout | None] = {}
        self._open: dict[int, _Departure] = {}
        self._found: list[tuple[Alert, Cause]] = []

    def alerts(self) -> list[tuple[Alert, Cause]]:
        """Go through the weeks in order. No alert is raised on evidence from after its week."""
        for week, heard in enumerate(np.isfinite(self._site.levels.T).tolist()):
            for departure in list(self._open.values()):
                self._follow(departure, week)
            for row in range(len(heard)):
                if heard[row] and row not in self._open:
                    self._look(row, week)
        self._found += [self._alert(one, one.episode.last, None) for one in self._open.values()]
        return sorted(self._found, key=lambda found: (found[0].raised_ns, found[0].channel))

    def _differences(self, row: int, week: int, own: Floats) -> Floats:
        """Return ``own`` levels minus each neighbour's, in the weeks that have the sensors of ``week``."""
        others = self._site.neighbours(row)
        return np.where(self._site.same_sensors(row, others, week), own - self._trusted[others], np.nan)

    def _watch(self, row: int, week: int, spared_share: float) -> _Lookout | None:
        differences = self._differences(row, week, self._trusted[row])
        if not (reference := UsualOffset.learn(differences[:, :week], spared_share)):
            return None
        offsets_db, until = reference.offsets(differences), week + len(reference.weeks) // 2
        later = np.flatnonzero(np.isfinite(offsets_db[:until]))
        later = later[later > reference.weeks[-1]]
        series = reference.deviations(later, offsets_db[later])
        rule = engine.Rule.of(self._settings, _TAIL_WEIGHT, np.inf, _SHARE_OF_FALSE_ALERTS)
        earliest = max(self._settled[row], int(reference.weeks[SHARED_WEEKS - 1]) + 1)
        return _Lookout(
            reference, series, rule, earliest, engine.suspect_weeks(series, earliest, rule), until
        )

    def _look(self, row: int, week: int) -> None:
        if not (watch := self._watches.get(row)) or week >= watch.until:
            self._watches[row] = watch = self._watch(row, week, _RECENT_SHARE)
        if not watch or week not in watch.suspect:
            return
        latest = watch.series.without(week + 1, watch.until)
        if not (episode := engine.detect(latest, watch.earliest, watch.earliest, watch.rule)):
            return
        # A hydrophone that leaves shows in its partners' offsets too, but by less.
        if not (found := self._departure(row, episode)):
            return
        opposite = replace(episode, sign=-episode.sign)
        if not (known := [rival for other in found.partners if (rival := self._departure(other, opposite))]):
            return
        if len(found.partners) == 1 == len(known[0].partners):
            found = self._one_of_two(found, known[0])
        elif _mean_db(found) < max(map(_mean_db, known)):
            return
        self._open[found.row], self._trusted[found.row, episode.onset :] = found, np.nan
        self._watches.clear()
        self._accept_if_due(found, week)

    def _departure(self, row: int, episode: engine.Episode) -> _Departure | None:
        """Measure a hydrophone's weeks in an episode from those before it."""
        if not (watch := self._watch(row, episode.onset, 0)):
            return None
        differences = self._differences(row, episode.onset, self._trusted[row])
        heard = np.isfinite(differences[:, episode.last] - watch.reference.centres_db)
        partners = np.array(self._site.neighbours(row))[heard].tolist()
        offsets = enumerate(
            watch.reference.offsets(differences)[episode.onset : episode.last + 1], episode.onset
        )
        own = {week: float(offset_db) for week, offset_db in offsets if np.isfinite(offset_db)}
        return _Departure(row, episode, watch, partners, True, own) if partners else None

    def _one_of_two(self, *both: _Departure) -> _Departure:
        """Choose the one of a pair that left its own baseline, or else the one that moved more."""
        if len(alerting := [one for one in both if self._left_its_baseline(one)]) == 1:
            return alerting[0]

        def moved_db(one: _Departure) -> float:
            before, since = np.split(self._trusted[one.row, : one.episode.last + 1], [one.episode.onset])
            normal_db = before[np.isfinite(before)][-engine.LATEST_WEEKS :].mean()
            return one.episode.sign * float(np.nanmean(since) - normal_db)

        chosen = max(both, key=moved_db)
        chosen.certain = False
        return chosen

    def _left_its_baseline(self, one: _Departure) -> bool:
        near = range(one.episode.onset - SHARED_WEEKS, one.episode.raised + SHARED_WEEKS + 1)
        return any(
            (finding.band, finding.direction) == (self._site.band, direction(one.episode.sign))
            and self._site.column(finding.onset_ns) in near
            for finding in self._site.hydrophones[one.row].findings
            if finding.pattern not in ("early-warning", *ACUTE_PATTERNS)
        )

    def _follow(self, one: _Departure, week: int) -> None:
        row, onset, reference = one.row, one.episode.onset, one.watch.reference
        if not self._site.same_sensors(row, one.partners, onset)[:, week].any():
            self._end(one, week - 1, "replaced", week)
            return
        (offset_db,) = reference.offsets(self._differences(row, onset, self._levels[row])[:, [week]])
        if np.isnan(offset_db):
            return
        one.offsets_db[week] = float(offset_db)
        # The weeks that decide on an accept are enough, and keep the cost of a long drift in bounds.
        weeks = list(one.offsets_db)[-self._settings.accept_after_weeks - engine.STEP_WEEKS :]
        latest = reference.deviations(np.array(weeks), np.array([one.offsets_db[n] for n in weeks]))
        outcome = engine.follow(one.episode, latest, onset, one.watch.rule)
        if isinstance(outcome, engine.Episode):
            one.episode = outcome
            self._accept_if_due(one, week)
        else:
            one.episode = outcome.episode
            self._end(one, week, "overtaken" if outcome.overtaken else "returned", outcome.end)

    def _accept_if_due(self, one: _Departure, week: int) -> None:
        accepts = self._site.hydrophones[one.row].accepts
        if any(accept.settles(self._alert(one, week, None)[0]) for accept in accepts):
            self._end(one, week, "accepted", week + 1)
        elif one.episode.has_lasted(np.array(list(one.offsets_db)), self._settings):
            self._end(one, week, "lasted", week + 1)

    def _end(self, one: _Departure, now: int, ending: Ending, end: int) -> None:
        """From week ``end`` on the hydrophone is trusted again. An accepted offset is taken off."""
        self._found.append(self._alert(one, now, ending))
        row, accepted = one.row, ending in ("accepted", "lasted")
        self._levels[row, end:] -= one.episode.sign * abs(one.episode.size_db) * accepted
        self._trusted[row, end:], self._settled[row] = self._levels[row, end:], end
        if ending == "returned" and abs(self._found[-1][0].peak_db or 0) < _PASSING_DB:
            self._trusted[row, one.episode.onset :] = self._levels[row, one.episode.onset :]
        del self._open[row]
        self._watches.clear()

    def _alert(self, one: _Departure, now: int, ending: Ending | None) -> tuple[Alert, Cause]:
        first, episode, band = self._first, one.episode, self._site.band
        channel, *others = (self._site.hydrophones[row].name for row in (one.row, *one.partners))
        episode = replace(
            episode, onset=first + episode.onset, raised=first + episode.raised, last=first + episode.last
        )
        record = {first + week: (db, one.watch.reference.u_db) for week, db in one.offsets_db.items()}
        name = alert_id(episode.raised, channel, band, episode.sign, "site")
        fields = {"id": name, "channel": channel, "band": band, "kind": "instrument", "compared_with": others}
        cause = Cause("compared" if one.certain else "pair")
        return episode_alert(episode, record, first + now, ending, **fields), cause


def _mean_db(one: _Departure) -> float:
    return one.episode.sign * float(np.mean(list(one.offsets_db.values())))
