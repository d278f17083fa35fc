"""Early warning, from the P10 of each day of a week.

The week's running P10 cannot be used, because a rise that begins on Wednesday never moves it. Only days that
are over count, so a warning rests on nothing that later minutes could take back.
"""

from collections.abc import Iterable
from math import hypot, sqrt
from statistics import median
from typing import Any, NamedTuple

from scipy.special import stdtrit

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, LATEST, WEEK, week_ns, week_number
from hydrowatch.noise.episodes.alerts import alert_id, direction, sizes
from hydrowatch.noise.episodes.sentences import alert_sentence
from hydrowatch.noise.forecaster import tails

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
    sign: int
    days: dict[int, tuple[float, float]]
    """The P10 minus the expected level, and its standard uncertainty, by the start of each of its days."""
    raised_ns: int
    faded_ns: int | None
    """The end of the first later day that was normal."""


def _day_scatter(weeks: Iterable[WeeklyLevels]) -> tuple[float, float, float]:
    """Return the mean and the variance of a day's P10 less its week's, and the minutes of a usual day.

    With few days, a prior decides.
    """
    from river import stats

    offsets, minutes = stats.Var(ddof=0), []
    for sign in (-1, 1):
        offsets.update(_PRIOR_OFFSET_DB + sign * _PRIOR_SCATTER_DB, w=_PRIOR_DAYS / 2)
    for week in weeks:
        week_db, most = week.closed_p10, max(week.daily_minutes, default=0)
        for day_db, count in zip(week.daily_p10, week.daily_minutes, strict=False):
            if week_db is not None and day_db is not None and count >= _FEWEST_MINUTES:
                offsets.update(day_db - week_db, w=count / most)
                minutes.append(count)
    return offsets.mean.get(), offsets.get(), median(minutes or [_DAY_MINUTES])


def warn(
    week: WeeklyLevels,
    earlier: Iterable[WeeklyLevels],
    known: tuple[float, float],
    u_db: float,
    tail_weight: float,
    settings: ForecasterSettings,
) -> EarlyWarning | None:
    """Find the first run of days well outside ``known``: the expected level and an open episode's."""
    offset_db, variance, usual_minutes = _day_scatter(earlier)
    until_ns = min(week.week_ns + WEEK, (not week.is_closed and week.until_ns) or LATEST)
    over = zip(range(week.week_ns, until_ns - DAY + 1, DAY), week.daily_p10, week.daily_minutes, strict=False)
    least = max(_FEWEST_MINUTES, usual_minutes / 4)
    days = [(start_ns, p10, count) for start_ns, p10, count in over if p10 is not None and count >= least]
    chance = _SHARE_OF_FALSE_ALERTS * settings.false_alerts_per_year / 365.25 / 2
    needed, (low_db, high_db) = -stdtrit(_SCATTER_DOF, chance), sorted(known)
    # A week that strays takes all its days along, so heavy tails widen the week's share of u.
    week_u_db = u_db * tails.noise_factor(tail_weight)

    def score(first: int, last: int) -> float:
        minutes = sum(count for *_, count in days[first : last + 1])
        level = sum(p10 * count for _, p10, count in days[first : last + 1]) / minutes - offset_db
        # Weather lasts for days, so more of them help less than independent ones would.
        length = minutes / usual_minutes
        days_u_db = sqrt(variance / min(length, sqrt(length)))
        beyond = level - min(max(level, low_db), high_db)
        return beyond / hypot(week_u_db, days_u_db) * (abs(beyond) >= settings.min_shift_db)

    for last in range(len(days)):
        first = max(range(last + 1), key=lambda first: abs(score(first, last)))
        if abs(found := score(first, last)) > needed:
            sign, later = 1 if found > 0 else -1, range(last + 1, len(days))
            normal = next((day for day in later if sign * score(day, day) < _FADED_U), None)
            own = {at: (p10 - known[0], hypot(u_db, sqrt(variance))) for at, p10, _ in days[first:normal]}
            return EarlyWarning(sign, own, days[last][0] + DAY, days[normal][0] + DAY if normal else None)
    return None


def warning_alert(warning: EarlyWarning, channel: str, band: str, closed: bool, **fields: Any) -> Alert:
    """Return the alert for a warning that no week has confirmed. It is cleared once its week is closed."""
    first_ns, last_ns = min(warning.days), max(warning.days)
    week, updated_ns = week_number(first_ns), last_ns + DAY
    cleared_ns = warning.faded_ns or (week_ns(week + 1) if closed else None)
    alert = Alert(
        id=alert_id(week, channel, band, direction(warning.sign)),
        channel=channel,
        band=band,
        kind="ocean",
        pattern="early-warning",
        status="cleared" if cleared_ns else "raised" if updated_ns == warning.raised_ns else "updated",
        direction=direction(warning.sign),
        onset_ns=first_ns,
        last_ns=last_ns,
        raised_ns=warning.raised_ns,
        updated_ns=cleared_ns or updated_ns,
        cleared_ns=cleared_ns,
        summary="",
        **sizes(warning.days, warning.sign, not cleared_ns) | fields,
    )
    alert.summary = alert_sentence(alert)
    return alert
