"""This module turns an episode into an alert, with its id and a one-sentence summary.

The incidents service decides whether it is the ocean's or the instrument's.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.times import iso_date, week_ns, week_number
from hydrowatch.noise.forecaster.early import EarlyWarning
from hydrowatch.noise.forecaster.records import Episode, Week, direction

Outcome = Literal["open", "ended", "overtaken", "accepted", "lasted", "lapsed", "replaced"]

_YOUNG = "; the series is young, so this may be a season not yet seen"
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


def episode_alert(channel: str, band: str, episode: Episode, outcome: Outcome, now: int) -> Alert:
    """The alert as it stands when week ``now`` closes."""
    single, since = episode.onset == episode.last, iso_date(week_ns(episode.onset))
    if single:
        tense, when = "was", f"in the week of {since}"
    elif outcome in ("open", "accepted", "lasted"):
        tense, when = "has been", f"since the week of {since}"
    else:
        tense, when = "was", f"from the week of {since} to that of {iso_date(week_ns(episode.last))}"
    status: Literal["raised", "updated", "cleared", "accepted"] = "cleared"
    if outcome == "open":
        status = "raised" if now == episode.raised else "updated"
    elif outcome in ("accepted", "lasted"):
        status = "accepted"
    size, rate = _size(episode.shift_db, episode.shift_u_db), episode.drift_db_per_year
    account = f"{tense} {size} {when}"
    if rate is not None:
        since = f"since about the week of {iso_date(week_ns(episode.drift_from or episode.onset))}"
        drift = f"{'down' if rate < 0 else 'up'} by {abs(round(rate, 2)):.1f} dB a year {since}"
        account = (
            f"drifted {drift}, to {size}" if tense == "was" else f"has drifted {drift}, and is now {size}"
        )
    return Alert(
        id=alert_id(channel, band, episode.raised, episode.shift_db),
        channel=channel,
        band=band,
        kind="ocean",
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
        summary=f"{channel} at {band} Hz {account}{_OUTCOMES[outcome]}{_YOUNG * episode.young}.",
    )


def warning_alert(
    channel: str, band: str, warning: EarlyWarning, model: str, weeks: Mapping[int, Week], young: bool
) -> Alert:
    """The alert for an early warning that no whole week has confirmed."""
    now = week_number(warning.onset_ns)
    cleared_ns = None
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
        kind="ocean",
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
        young=young,
        model=model,
        summary=f"Provisional: {channel} at {band} Hz {'was' if cleared_ns else 'has been'} {size} {when}"
        f"{_YOUNG * young}.",
    )


def _size(shift_db: float, u_db: float) -> str:
    """Round as the alert's fields are first, so that the sentence never shows another size than they do."""
    shift_db, u_db = round(shift_db, 2), round(u_db, 2)
    return (
        f"{abs(shift_db):.1f} ± {max(u_db, 0.1):.1f} dB {'below' if shift_db < 0 else 'above'} its baseline"
    )
