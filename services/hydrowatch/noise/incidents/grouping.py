"""These rules gather a site's alerts into incidents.

Alerts are taken in the order in which they were raised, and their sizes play no part, so that an alert
stays in its incident as its size is refined.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.names import band_order
from hydrowatch.core.times import LATEST, WEEK, iso_date, week_start
from hydrowatch.noise.episodes.sentences import Cause, incident_sentence

_SAME_ONSET_NS = 4 * WEEK
"""A small change is dated only to within some weeks."""
_OF_THE_LEAD = (
    *("kind", "pattern", "direction", "channel", "band", "accepted_ns", "summary"),
    *("shift_db", "shift_u_db", "mean_db", "peak_db", "drift_db_per_year"),
)


def group(site: str, alerts: Iterable[Alert]) -> dict[str, list[Alert]]:
    """Return the alerts of each incident, by its id."""
    incidents: dict[str, list[Alert]] = {}
    for alert in sorted(alerts, key=lambda alert: (alert.raised_ns, alert.channel, alert.band, alert.id)):
        known = (name for name, members in reversed(incidents.items()) if _belongs(alert, members))
        incidents.setdefault(next(known, None) or _incident_id(site, alert), []).append(alert)
    return incidents


def weekly_incident(
    name: str, site: str, alerts: Sequence[Alert], causes: Mapping[str, Cause | None]
) -> Incident:
    """Take the sizes from the largest open alert, or else the largest accepted one, or else the largest."""
    # The other hydrophones measure a fault without the ocean's own changes.
    lead = max(
        alerts,
        key=lambda alert: (
            not alert.cleared_ns,
            alert.status == "accepted",
            alert.pattern != "early-warning",
            bool(alert.compared_with),
            abs(alert.shift_db or 0),
        ),
    )
    incident = incident_of(name, site, alerts, lead)
    incident.summary = incident_sentence(incident, lead, alerts, causes[lead.id])
    return incident


def incident_of(name: str, site: str, alerts: Sequence[Alert], lead: Alert) -> Incident:
    """Make an incident with the sizes of its ``lead``, and enter it in its alerts."""
    for alert in alerts:
        alert.incident = name
    raised_ns, updated_ns = min(a.raised_ns for a in alerts), max(a.updated_ns for a in alerts)
    ended_ns = max(alert.cleared_ns or LATEST for alert in alerts)
    confirmed = [alert for alert in alerts if alert.confirmed_ns]
    return Incident(
        **{field: getattr(lead, field) for field in _OF_THE_LEAD},
        id=name,
        site=site,
        status=lead.status if ended_ns < LATEST else "raised" if updated_ns == raised_ns else "updated",
        onset_ns=min(alert.onset_ns for alert in confirmed or alerts),
        last_ns=max(alert.last_ns or 0 for alert in alerts) or None,
        raised_ns=raised_ns,
        updated_ns=updated_ns,
        confirmed_ns=min((alert.confirmed_ns or 0 for alert in confirmed), default=None),
        cleared_ns=ended_ns if ended_ns < LATEST else None,
        channels=sorted({alert.channel for alert in alerts}),
        bands=sorted({alert.band for alert in alerts}, key=band_order),
        alerts=[alert.id for alert in alerts],
    )


def _incident_id(site: str, first: Alert) -> str:
    """The id does not depend on which band or hydrophone of an ocean incident reported first."""
    subject = first.channel if first.kind == "instrument" else first.direction
    digest = sha256(f"{site}\0{first.kind}\0{subject}".encode()).hexdigest()[:8]
    return f"I{iso_date(week_start(first.raised_ns - 1)).replace('-', '')}-{digest}"


def _belongs(alert: Alert, members: list[Alert]) -> bool:
    first = members[0]
    if alert.kind != first.kind or alert.onset_ns > max(member.cleared_ns or LATEST for member in members):
        return False
    if any(_supersedes(alert, member) for member in members):
        return False
    together = abs(alert.onset_ns - first.onset_ns) <= WEEK
    if alert.kind == "instrument":
        if all(alert.channel != member.channel for member in members):
            return together and alert.direction == first.direction
    elif alert.direction != first.direction:
        return together and all(alert.band != m.band or alert.direction == m.direction for m in members)
    if alert.onset_ns <= first.raised_ns + _SAME_ONSET_NS:
        return True
    # A slow or small change is noticed at different times in different series.
    going_on = [member for member in members if (member.cleared_ns or LATEST) > alert.onset_ns]
    return any(
        member.direction == alert.direction
        and (member.band == alert.band or "drift" in (member.pattern, alert.pattern))
        for member in going_on
    )


def _supersedes(alert: Alert, earlier: Alert) -> bool:
    """Tell whether an alert is a new change in a series: it took over from one, or followed an accept."""
    same_test = bool(alert.compared_with) == bool(earlier.compared_with)
    if (alert.channel, alert.band) != (earlier.channel, earlier.band) or not same_test:
        return False
    took_over = earlier.pattern != "early-warning" and (earlier.cleared_ns or LATEST) >= alert.raised_ns
    if alert.kind == "instrument" and alert.pattern == "early-warning":
        took_over = False  # A few odd days on a hydrophone that is known to fail are no second fault.
    return took_over or (earlier.status == "accepted" and alert.raised_ns > earlier.updated_ns)
