"""This module turns an episode into an alert, with its id, its kind and a one-sentence summary."""

from collections.abc import Mapping
from hashlib import sha256
from statistics import median
from typing import Literal

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.times import iso_date
from hydrowatch.noise.forecaster.early import EarlyWarning
from hydrowatch.noise.forecaster.records import (
    SENSOR_CHANGE_DB,
    Episode,
    Week,
    direction,
    week_ns,
    week_number,
)

Outcome = Literal["open", "ended", "overtaken", "accepted", "lasted", "lapsed", "replaced"]

_USUAL_WEEKS = 13
_UNUSABLE_MINUTES = 500
_COVERAGE_DROP = 0.2
_OUTCOMES: dict[Outcome, str] = {
    "open": "",
    "ended": "",
    "overtaken": ", until a larger shift took over",
    "accepted": ", accepted as the new normal by an operator",
    "lasted": ", accepted as the new normal because it lasted",
    "lapsed": ", until the baseline had to be learned anew",
    "replaced": ", until the sensor or the source of the levels changed",
}


def alert_id(channel: str, band: str, raised: int, shift_db: float) -> str:
    """An early warning and the alert that confirms it at the end of its week have the same id."""
    digest = sha256(f"{channel}\0{band}\0{direction(shift_db)}".encode()).hexdigest()[:8]
    return f"{iso_date(week_ns(raised)).replace('-', '')}-{digest}"


def episode_alert(
    channel: str, band: str, episode: Episode, outcome: Outcome, now: int, weeks: Mapping[int, Week]
) -> Alert:
    """The alert as it stands when week ``now`` closes."""
    single, since = episode.onset == episode.last, iso_date(week_ns(episode.onset))
    if single:
        tense, when = "was", f"in the week of {since}"
    elif outcome in ("open", "accepted", "lasted"):
        tense, when = "has been", f"since the week of {since}"
    else:
        tense, when = "was", f"from the week of {since} to that of {iso_date(week_ns(episode.last))}"
    fault = instrument_cause(weeks, episode.onset, now) or instrument_cause(weeks, episode.level_from, now)
    status: Literal["raised", "updated", "cleared", "accepted"] = "cleared"
    if outcome == "open":
        status = "raised" if now == episode.raised else "updated"
    elif outcome in ("accepted", "lasted"):
        status = "accepted"
    size, rate = _size(episode.shift_db, episode.shift_u_db), episode.drift_db_per_year
    account = f"{tense} {size} {when}"
    if rate is not None:
        since = f"since about the week of {iso_date(week_ns(episode.drift_from or episode.onset))}"
        drift = f"{'down' if rate < 0 else 'up'} by {abs(rate):.1f} dB a year {since}"
        account = (
            f"drifted {drift}, to {size}" if tense == "was" else f"has drifted {drift}, and is now {size}"
        )
    caveat = "; the series is young, so this may be a season not yet seen" if episode.young else ""
    return Alert(
        id=alert_id(channel, band, episode.raised, episode.shift_db),
        channel=channel,
        band=band,
        kind="instrument" if fault else "ocean",
        pattern="drift" if rate is not None else "extreme-week" if single else "shift",
        status=status,
        direction=episode.direction,
        onset_ns=week_ns(episode.onset),
        raised_ns=episode.warned_ns or week_ns(episode.raised + 1),
        updated_ns=week_ns(now + 1),
        cleared_ns=None if outcome == "open" else week_ns(now + 1),
        shift_db=round(episode.shift_db, 2),
        shift_u_db=round(episode.shift_u_db, 2),
        drift_db_per_year=None if rate is None else round(rate, 2),
        young=episode.young,
        model=episode.model,
        summary=f"{channel} at {band} Hz {account}{_OUTCOMES[outcome]}{caveat}"
        f"{_cause(fault, episode.shift_db)}.",
    )


def warning_alert(
    channel: str, band: str, warning: EarlyWarning, model: str, weeks: Mapping[int, Week]
) -> Alert:
    """The alert for an early warning that no whole week has confirmed."""
    now = week_number(warning.onset_ns)
    cleared_ns, fault = None, instrument_cause(weeks, now, now)
    when = f"since {iso_date(warning.onset_ns)}, judged on part of a week"
    if warning.faded or weeks[now].closed:
        cleared_ns = warning.updated_ns if warning.faded else week_ns(now + 1)
        when = f"from {iso_date(warning.onset_ns)}, but its week raised no alert"
        if warning.faded:
            when = f"from {iso_date(warning.onset_ns)}, but later days were normal"
    size = _size(warning.shift_db, warning.shift_u_db)
    return Alert(
        id=alert_id(channel, band, now, warning.shift_db),
        channel=channel,
        band=band,
        kind="instrument" if fault else "ocean",
        pattern="early-warning",
        status="cleared"
        if cleared_ns
        else "raised"
        if warning.updated_ns == warning.raised_ns
        else "updated",
        direction=direction(warning.shift_db),
        onset_ns=warning.onset_ns,
        raised_ns=warning.raised_ns,
        updated_ns=cleared_ns or warning.updated_ns,
        cleared_ns=cleared_ns,
        shift_db=round(warning.shift_db, 2),
        shift_u_db=round(warning.shift_u_db, 2),
        model=model,
        summary=f"Provisional: {channel} at {band} Hz {'was' if cleared_ns else 'has been'} {size} {when}"
        f"{_cause(fault, warning.shift_db)}.",
    )


def instrument_cause(weeks: Mapping[int, Week], onset: int, now: int) -> str:
    """Say what happened to the instrument around an onset, up to week ``now``, or return ""."""
    before = [weeks[number] for number in sorted(weeks) if number < onset]
    # A change late in the last good week, or in thin weeks after it, shows only at the onset.
    start = max((i for i, week in enumerate(before) if week.p10 is not None), default=0)
    around = before[start:] + [weeks[n] for n in (onset, onset + 1) if n <= now and n in weeks]
    if len({epoch for week in around for epoch in week.calibrations}) > 1:
        return "a new response epoch"
    usual = [week for week in before[:start][-_USUAL_WEEKS:] if week.coverage is not None]
    unusable = median([week.unusable_minutes for week in usual] or [0])
    if any(week.unusable_minutes > unusable + _UNUSABLE_MINUTES for week in around):
        return "many unusable minutes"
    coverages = [week.coverage for week in around if week.closed and week.coverage is not None]
    if usual and min(coverages, default=1) < median(week.coverage or 0 for week in usual) - _COVERAGE_DROP:
        return "a loss of data"
    return ""


def _size(shift_db: float, u_db: float) -> str:
    return (
        f"{abs(shift_db):.1f} ± {max(u_db, 0.1):.1f} dB {'below' if shift_db < 0 else 'above'} its baseline"
    )


def _cause(fault: str, shift_db: float) -> str:
    if fault:
        return f"; likely an instrument fault, as it coincides with {fault}"
    return "; at this size, check the sensor first" if abs(shift_db) >= SENSOR_CHANGE_DB else ""
