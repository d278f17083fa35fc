"""Early warning, from the P10 of each day of a week.

The week's running P10 cannot be used, because a rise that begins on Wednesday never moves it.
"""

from collections.abc import Iterable, Sequence
from math import hypot, sqrt
from statistics import median
from typing import NamedTuple

from scipy.special import stdtrit

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.times import DAY
from hydrowatch.noise.forecaster import tails
from hydrowatch.noise.forecaster.records import Day, Week

SCATTER_WEEKS = 26

_FEWEST_MINUTES = 100
"""A day counts with a quarter of its usual minutes, but never with fewer than these."""
_DAY_MINUTES = 1440
_PRIOR_DAYS, _PRIOR_OFFSET_DB, _PRIOR_SCATTER_DB = 7, 0.3, 1.0
_SHARE_OF_FALSE_ALERTS = 0.06
_SCATTER_DOF = 50
"""The scatter of days is itself an estimate, from days that are not independent."""
_FADED_U = 2


class EarlyWarning(NamedTuple):
    onset_ns: int
    raised_ns: int
    updated_ns: int
    shift_db: float
    shift_u_db: float
    faded: bool = False
    """Later days went back to normal."""


class DayScatter(NamedTuple):
    """How a day's P10 differs from its week's."""

    mean_db: float
    variance: float
    minutes: float
    """The usable minutes of a usual day, which are fewer under a duty cycle."""


def day_scatter(weeks: Iterable[Week]) -> DayScatter:
    """With few days, a prior decides."""
    from river import stats

    offsets, minutes = stats.Var(ddof=0), []
    for sign in (-1, 1):
        offsets.update(_PRIOR_OFFSET_DB + sign * _PRIOR_SCATTER_DB, w=_PRIOR_DAYS / 2)
    for week in weeks:
        for day in week.days:
            if week.p10 is not None and day.minutes >= _FEWEST_MINUTES:
                offsets.update(day.p10 - week.p10, w=day.minutes / max(d.minutes for d in week.days))
                minutes.append(day.minutes)
    return DayScatter(offsets.mean.get(), offsets.get(), median(minutes or [_DAY_MINUTES]))


def warn(
    days: Sequence[Day],
    known: tuple[float, float],
    u_db: float,
    tail_weight: float,
    scatter: DayScatter,
    settings: ForecasterSettings,
) -> EarlyWarning | None:
    """Find the first run of days well outside ``known``: the expected level and an open episode's."""
    days = [day for day in days if day.minutes >= max(_FEWEST_MINUTES, scatter.minutes / 4)]
    chance = _SHARE_OF_FALSE_ALERTS * settings.false_alerts_per_year / 365.25 / 2
    needed = -stdtrit(_SCATTER_DOF, chance)
    # A week that strays takes all its days along, so heavy tails widen the week's share of u.
    week_u_db = u_db * tails.noise_factor(tail_weight)

    def run(first: int, last: int) -> tuple[float, EarlyWarning]:
        part = days[first : last + 1]
        minutes = sum(day.minutes for day in part)
        level = sum(day.p10 * day.minutes for day in part) / minutes - scatter.mean_db
        # Weather lasts for days, so more of them help less than independent ones would.
        length = minutes / scatter.minutes
        days_u_db = sqrt(scatter.variance / min(length, sqrt(length)))
        beyond = level - min(max(level, min(known)), max(known))
        until_ns = part[-1].until_ns
        warning = EarlyWarning(part[0].start_ns, until_ns, until_ns, level - known[0], hypot(u_db, days_u_db))
        return beyond / hypot(week_u_db, days_u_db) * (abs(beyond) >= settings.min_shift_db), warning

    for last in range(len(days)):
        first = max(range(last + 1), key=lambda first: abs(run(first, last)[0]))
        score, warning = run(first, last)
        if abs(score) > needed:
            for later in range(last + 1, len(days)):
                if days[later].until_ns - days[later].start_ns == DAY:
                    later_score, update = run(first, later)
                    if later_score * score <= 0 or abs(later_score) < _FADED_U:
                        return warning._replace(updated_ns=update.updated_ns, faded=True)
                    warning = update._replace(raised_ns=warning.raised_ns)
            return warning
    return None
