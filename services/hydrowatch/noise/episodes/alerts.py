"""Makes an alert of an episode. Its sizes are plain statistics of its own weeks, as the charts show them."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from hydrowatch.core.messages.alerts import Alert, Ending
from hydrowatch.core.times import WEEKS_PER_YEAR, iso_date, week_ns
from hydrowatch.noise.episodes.engine import HALF_YEAR_WEEKS, LATEST_WEEKS, Episode
from hydrowatch.noise.episodes.sentences import alert_sentence

Record = Mapping[int, tuple[float, float]]
"""The observed minus the expected level, and its standard uncertainty, by week or by day."""


def direction(shift_db: float) -> Literal["low", "high"]:
    return "low" if shift_db < 0 else "high"


def alert_id(raised: int, *subject: object) -> str:
    """An id holds the week that raised the alert, so an early warning and its confirmation share one."""
    digest = sha256("\0".join(map(str, subject)).encode()).hexdigest()[:8]
    return f"{iso_date(week_ns(raised)).replace('-', '')}-{digest}"


def sizes(own: Record, sign: int, present: bool) -> dict[str, Any]:
    """Return an alert's sizes. With ``present``, its shift is that of the latest weeks and not of all.

    The weeks' errors share that of the normal level, so u is their mean u, and is not divided by √n.
    """
    table = np.array(list(own.values()))
    shift_db, u_db = (table[-LATEST_WEEKS:] if present else table).mean(axis=0)
    found = {
        "shift_db": shift_db,
        "shift_u_db": u_db,
        "mean_db": table[:, 0].mean(),
        "peak_db": sign * (sign * table[:, 0]).max(),
    }
    return {name: round(float(value), 2) for name, value in found.items()}


def episode_alert(episode: Episode, record: Record, now: int, ending: Ending | None, **fields: Any) -> Alert:
    """Return the alert as it stands when week ``now`` closes. ``fields`` give at least its id and series."""
    own = {week: record[week] for week in range(episode.onset, episode.last + 1) if week in record}
    rate = None
    if episode.drifting and len(own) > 1 and episode.last - episode.onset + 1 >= HALF_YEAR_WEEKS:
        rate = round(float(np.polyfit(list(own), [db for db, _ in own.values()], 1)[0]) * WEEKS_PER_YEAR, 2)
    status = "accepted" if ending in ("accepted", "lasted") else "cleared"
    pattern = "drift" if episode.drifting else "shift"
    usual: dict[str, Any] = {
        "kind": "ocean",
        "pattern": "extreme-week" if episode.onset == episode.last else pattern,
        "status": status if ending else "raised" if now == episode.raised else "updated",
        "ending": ending,
        "direction": direction(episode.sign),
        "onset_ns": week_ns(episode.onset),
        "last_ns": week_ns(episode.last),
        "raised_ns": week_ns(episode.raised + 1),
        "updated_ns": week_ns(now + 1),
        "cleared_ns": week_ns(now + 1) if ending else None,
        "drift_db_per_year": rate,
    }
    alert = Alert(**usual | sizes(own, episode.sign, not ending or episode.drifting) | fields, summary="")
    alert.summary = alert_sentence(alert)
    return alert
