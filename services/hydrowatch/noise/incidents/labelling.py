"""These rules decide whether the ocean or the instrument lies behind a baseline's finding."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

import numpy as np

from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.times import DAY, LATEST, WEEK, week_start
from hydrowatch.noise.incidents.comparison import Comparison
from hydrowatch.noise.incidents.departures import Departure
from hydrowatch.noise.incidents.records import Hydrophone, Series, Week

NEW_EPOCH = "a new response epoch"

_USUAL_WEEKS = 13
_UNUSABLE_SHARE = 0.05
_LOST_SHARE = 0.5
_OWN_SHARE = 0.5
"""A change is a hydrophone's own if more than this share of it is missing at the others."""
_OWN_SIGMAS = 2


class Label(NamedTuple):
    kind: Literal["ocean", "instrument"]
    evidence: Literal["shared", "alone", "coincidence", "none"]
    detail: Sequence[str] = ()
    """The other hydrophones, or what it coincides with."""


def label(
    finding: Finding, hydrophone: Hydrophone, comparison: Comparison | None, departures: Sequence[Departure]
) -> Label:
    """The other hydrophones decide where there are any. Otherwise the instrument's own record does."""
    cause = instrument_cause(hydrophone.series.get(finding.band, {}), finding)
    if comparison:
        if left := _departure_behind(finding, comparison, departures):
            return Label("instrument", "alone", left.partners)
        verdicts = {
            p.name: (p, _shares(finding, hydrophone, p, comparison))
            for p in comparison.partners(hydrophone.name)
        }
        sharing = [partner for partner, shares in verdicts.values() if shares]
        # A mistake in new metadata moves every hydrophone that it describes.
        if cause == NEW_EPOCH:
            sharing = [p for p in sharing if instrument_cause(p.series[finding.band], finding) != NEW_EPOCH]
        if sharing:
            return Label("ocean", "shared", [partner.name for partner in sharing])
        if (steady := [name for name, (_, shares) in verdicts.items() if shares is False]) and not cause:
            return Label("instrument", "alone", steady)
    return Label("instrument", "coincidence", [cause]) if cause else Label("ocean", "none")


def instrument_cause(weeks: Series, finding: Finding) -> str:
    """Say what happened to the instrument from the week before an onset to the week after, or return ""."""
    onset_ns = week_start(finding.onset_ns)
    before = [weeks[week_ns] for week_ns in sorted(weeks) if week_ns < onset_ns]
    # A change late in the last good week, or in thin weeks after it, shows only at the onset.
    start = max((i for i, week in enumerate(before) if week.p10 is not None), default=0)
    after = [weeks[at] for at in (onset_ns, onset_ns + WEEK) if at < finding.updated_ns and at in weeks]
    around = before[start:] + after
    if len({epoch for week in around for epoch in week.epochs}) > 1:
        return NEW_EPOCH
    usual = [week for week in before[:start][-_USUAL_WEEKS:] if week.coverage is not None]
    coverage = median([week.coverage or 0 for week in usual] or [1])
    unusable = median([week.unusable_minutes for week in usual] or [0])
    if any(week.unusable_minutes > unusable + _UNUSABLE_SHARE * coverage * 10_080 for week in around):
        return "many unusable minutes"
    if usual and any(_lost(week, coverage) for week in around):
        return "a loss of data"
    return ""


def _lost(week: Week, usual_coverage: float) -> bool:
    return week.closed and week.coverage is not None and week.coverage < (1 - _LOST_SHARE) * usual_coverage


def _departure_behind(
    finding: Finding, comparison: Comparison, departures: Sequence[Departure]
) -> Departure | None:
    """Return the departure that accounts for most of a finding, if there is one."""
    first, last = comparison.column(finding.onset_ns), comparison.column(finding.updated_ns - 1)
    for departure in departures:
        if departure.certain and departure.channel == finding.channel and departure.sign == _sign(finding):
            offsets = list(zip(departure.weeks, departure.offsets_db, strict=True))
            during = [departure.sign * offset for week, offset in offsets if first <= week <= last]
            # What it had lost before the finding began explains nothing, unless the two began together.
            earlier = [departure.sign * offset for week, offset in offsets if week < first - SHARED_WEEKS]
            if during and max(during) - (earlier or [0])[-1] > _OWN_SHARE * abs(finding.shift_db or 0):
                return departure
    return None


def _shares(finding: Finding, own: Hydrophone, partner: Hydrophone, comparison: Comparison) -> bool | None:
    """Tell whether a partner moved too in the time up to the finding, or return None if that is unknown."""
    before = comparison.shared_before(own.name, partner.name, finding.onset_ns)[-SHARED_WEEKS:]
    since = _differences_since(finding, own.series[finding.band], partner.series[finding.band])
    if len(before) < SHARED_WEEKS or not since:
        return any(_same_change(finding, other) for other in partner.findings) or None
    apart_db = _sign(finding) * (fmean(since) - float(np.median(before)))
    if apart_db < _OWN_SHARE * abs(finding.shift_db or 0):
        return True
    return False if apart_db > _OWN_SIGMAS * before.std(ddof=1) else None


def _differences_since(finding: Finding, own: Series, other: Series) -> list[float]:
    """Return the differences by day for an early warning, and else by week, until it was raised."""
    starts = range(week_start(finding.onset_ns), finding.raised_ns, WEEK)
    weeks = [(at, own[at], other[at]) for at in starts if at in own and at in other]
    if finding.pattern != "early-warning":
        levels = [(mine.p10, theirs.p10) for _, mine, theirs in weeks]
    else:
        levels = [
            pair
            for at, mine, theirs in weeks
            for day, pair in enumerate(zip(mine.daily_p10, theirs.daily_p10, strict=False))
            if finding.onset_ns <= at + day * DAY < finding.raised_ns
        ]
    found = [mine - theirs for mine, theirs in levels if mine is not None and theirs is not None]
    return found[-max(len(found) // 2, 2) :]  # A gradual change has hardly begun in its first weeks.


def _same_change(one: Finding, other: Finding) -> bool:
    return (
        (one.band, one.direction) == (other.band, other.direction)
        and one.onset_ns < (other.cleared_ns or LATEST)
        and other.onset_ns < (one.cleared_ns or LATEST)
    )


def _sign(finding: Finding) -> int:
    return -1 if finding.direction == "low" else 1
