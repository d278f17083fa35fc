"""These rules decide whether the ocean or the instrument lies behind a baseline's finding."""

from statistics import fmean, median

import numpy as np

from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.messages.levels import OWN_LEVEL
from hydrowatch.core.times import DAY, LATEST, WEEK, week_start
from hydrowatch.noise.episodes.sentences import Cause
from hydrowatch.noise.incidents.records import USUAL_WEEKS, Hydrophone, Weeks
from hydrowatch.noise.incidents.site_levels import SiteLevels

_NEW_EPOCH = "a new response epoch"
_UNUSABLE_SHARE = 0.05


def cause_of(finding: Finding, hydrophone: Hydrophone, site: SiteLevels | None) -> Cause | None:
    """The other hydrophones decide where there are any. Otherwise the instrument's own record does."""
    trouble = _trouble(hydrophone.series.get(finding.band, {}), finding)
    verdicts = (
        [(p, _shares(finding, hydrophone, p, site)) for p in site.partners(hydrophone.name)] if site else []
    )
    sharing = [partner for partner, shares in verdicts if shares]
    # A mistake in new metadata moves every hydrophone that it describes.
    if trouble == _NEW_EPOCH:
        sharing = [p for p in sharing if _trouble(p.series[finding.band], finding) != _NEW_EPOCH]
    if sharing:
        return Cause("shared", [partner.name for partner in sharing])
    if trouble:
        return Cause("coincidence", [trouble])
    steady = [partner.name for partner, shares in verdicts if shares is False]
    return Cause("alone", steady) if steady else None


def _trouble(weeks: Weeks, finding: Finding) -> str:
    """Say what happened to the instrument from the week before an onset to the week after, or return ""."""
    onset_ns = week_start(finding.onset_ns)
    before = [weeks[week_ns] for week_ns in sorted(weeks) if week_ns < onset_ns]
    # A change late in the last good week, or in thin weeks after it, shows only at the onset.
    start = max((i for i, week in enumerate(before) if week.closed_p10 is not None), default=0)
    after = [weeks[at] for at in (onset_ns, onset_ns + WEEK) if at < finding.updated_ns and at in weeks]
    around = before[start:] + after
    if len({epoch for week in around for epoch in week.calibrations if not epoch.startswith(OWN_LEVEL)}) > 1:
        return _NEW_EPOCH
    usual = [week for week in before[:start][-USUAL_WEEKS:] if week.coverage is not None]
    coverage = median([week.coverage or 0 for week in usual] or [1])
    unusable = median([week.unusable_minutes for week in usual] or [0])
    if any(week.unusable_minutes > unusable + _UNUSABLE_SHARE * coverage * 10_080 for week in around):
        return "many unusable minutes"
    if usual and any(w.is_closed and w.coverage is not None and w.coverage < coverage / 2 for w in around):
        return "a loss of data"
    return ""


def _shares(finding: Finding, own: Hydrophone, partner: Hydrophone, site: SiteLevels) -> bool | None:
    """Tell whether a partner has over half of the finding's mean change, or None if that is unknown."""
    before = site.shared_before(own.name, partner.name, finding.onset_ns)[-SHARED_WEEKS:]
    during = _differences_during(finding, own.series[finding.band], partner.series[finding.band])
    if len(before) < SHARED_WEEKS or not during:
        return any(_same_change(finding, other) for other in partner.findings) or None
    apart_db = (-1 if finding.direction == "low" else 1) * (fmean(during) - float(np.median(before)))
    if apart_db < abs(finding.mean_db or 0) / 2:
        return True
    return False if apart_db > 2 * np.median(np.abs(np.diff(before))) else None


def _differences_during(finding: Finding, own: Weeks, other: Weeks) -> list[float]:
    """Return the differences in a finding's own weeks, or in an early warning's own days."""
    span = range(finding.onset_ns, (finding.last_ns or 0) + 1)
    pairs: dict[int, tuple[float | None, float | None]] = {}
    for at in own.keys() & other.keys() & set(range(week_start(span.start), span.stop, WEEK)):
        if finding.pattern == "early-warning":
            days = zip(own[at].daily_p10[:7], other[at].daily_p10, strict=False)
            pairs |= {at + day * DAY: pair for day, pair in enumerate(days)}
        else:
            pairs[at] = own[at].closed_p10, other[at].closed_p10
    return [a - b for at, (a, b) in sorted(pairs.items()) if at in span and a is not None and b is not None]


def _same_change(one: Finding, other: Finding) -> bool:
    return (
        (one.band, one.direction) == (other.band, other.direction)
        and one.onset_ns < (other.cleared_ns or LATEST)
        and other.onset_ns < (one.cleared_ns or LATEST)
    )
