"""Gathers a site's acute alerts into incidents, together with the weekly alerts that those events cause."""

from collections.abc import Container, Iterable, Sequence
from hashlib import sha256

from msgspec.structs import replace

from hydrowatch.core.messages.alerts import PAUSE_NS, Alert
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.names import band_edges, band_order
from hydrowatch.core.times import HOUR, MINUTE, duration, iso, iso_date
from hydrowatch.noise.incidents.grouping import incident_of

_CROSSING_NS = 15 * MINUTE
"""A ship takes about this long from one hydrophone of a site to the next."""
_CALLED = {
    "gain": "a step of gain",
    "limit": "a level over a limit",
    "pulses": "pulses",
    "tone": "a new tone",
    "loud": "loud sound",
}
"""The patterns in words. The first that an incident has describes it."""
_LEAST_SHARE = 0.2
"""An event has caused a weekly alert if it fills this share of the time until that alert was raised."""


def acute_incidents(site: str, acute: Iterable[Alert]) -> list[Incident]:
    """Return the incidents, and set the ``incident`` of each alert."""
    groups: dict[str, list[Alert]] = {}
    recent: list[str] = []
    for alert in sorted(acute, key=lambda alert: (alert.raised_ns, alert.channel, alert.id)):
        recent = [
            name for name in recent if max(map(_end_ns, groups[name])) + 2 * PAUSE_NS >= alert.raised_ns
        ]
        related = [name for name in recent if any(_is_related(alert, member) for member in groups[name])]
        if not related:
            recent.append(_new_id(site, alert, groups))
        name = max(related or recent[-1:], key=lambda name: _is_confirmed(groups.get(name, ())))
        groups.setdefault(name, []).append(alert)
        # An incident that nobody was told of yet can still turn out to be part of another.
        for other in (other for other in related if other != name and not _is_confirmed(groups[other])):
            groups[name] += groups.pop(other)
            recent.remove(other)
    return [_incident(name, site, group) for name, group in groups.items()]


def join_weekly(acute: list[Incident], weekly: Iterable[Incident], alerts: Sequence[Alert]) -> list[Incident]:
    """Return all incidents, with each weekly one merged into the acute one that caused its first alert."""
    incidents = {incident.id: incident for incident in acute}
    causes = [incident for incident in acute if incident.confirmed_ns]
    for incident in weekly:
        own = [alert for alert in alerts if alert.incident == incident.id]
        first = min(own, key=lambda alert: alert.raised_ns)
        if cause := next((cause for cause in causes if _has_caused(cause, first)), None):
            incident = _merged(incidents[cause.id], incident, cause)
            for alert in own:
                alert.incident = cause.id
        incidents[incident.id] = incident
    return list(incidents.values())


def _new_id(site: str, first: Alert, taken: Container[str]) -> str:
    """The hydrophones report in any order, so the id rests on no more than the hour."""
    date = iso_date(first.raised_ns).replace("-", "")
    digest = sha256(f"{site} {first.raised_ns // HOUR}".encode())
    while (name := f"A{date}-{digest.hexdigest()[:8]}") in taken:
        digest.update(b"+")
    return name


def _is_confirmed(group: Iterable[Alert]) -> bool:
    return any(member.confirmed_ns for member in group)


def _end_ns(alert: Alert | Incident) -> int:
    """An open alert's latest evidence may be some minutes old."""
    return alert.cleared_ns or alert.updated_ns + _CROSSING_NS


def _share_a_band(one: Alert | Incident, other: Alert) -> bool:
    lows, highs = zip(band_edges(one.band), band_edges(other.band), strict=True)
    return bool(max(lows) < min(highs))


def _is_related(one: Alert, other: Alert) -> bool:
    first, second = sorted((one, other), key=lambda alert: alert.onset_ns)
    patterns, gap_ns = {one.pattern, other.pattern}, second.onset_ns - _end_ns(first)
    if "gain" in patterns:  # A step of gain may be loud too.
        together = second.onset_ns - first.onset_ns <= _CROSSING_NS
        return patterns == {"gain", "loud"} and one.channel == other.channel and together
    if gap_ns <= 0 and second.onset_ns - first.onset_ns <= HOUR:
        return True
    if len(patterns) == 1:
        pause_ns = PAUSE_NS if one.confirmed_ns and other.confirmed_ns else _CROSSING_NS
        return gap_ns <= pause_ns and _share_a_band(one, other)
    grows = first.pattern in ("pulses", "loud") and second.pattern in ("loud", "limit")
    return grows and gap_ns <= 0 and _share_a_band(one, other)


def _has_caused(cause: Incident, alert: Alert) -> bool:
    fits = cause.channel == alert.channel if cause.pattern == "gain" else _share_a_band(cause, alert)
    shared_ns = min(_end_ns(cause), alert.raised_ns) - max(cause.onset_ns, alert.onset_ns)
    is_long = shared_ns > _LEAST_SHARE * (alert.raised_ns - alert.onset_ns)
    return fits and is_long and cause.direction == alert.direction


def _merged(so_far: Incident, weekly: Incident, cause: Incident) -> Incident:
    """The weekly incident describes the whole if it outlasts the acute alerts, or was accepted."""
    main = so_far
    if so_far.cleared_ns and weekly.status != "cleared":
        began = f"It began with {_CALLED[cause.pattern]} at {iso(cause.onset_ns)}."
        main = replace(weekly, summary=f"{weekly.summary} {began}")
    return replace(
        main,
        id=cause.id,
        onset_ns=cause.onset_ns,
        raised_ns=min(cause.raised_ns, weekly.raised_ns),
        confirmed_ns=cause.confirmed_ns,
        updated_ns=max(so_far.updated_ns, weekly.updated_ns),
        channels=sorted({*so_far.channels, *weekly.channels}),
        bands=sorted({*so_far.bands, *weekly.bands}, key=band_order),
        alerts=so_far.alerts + weekly.alerts,
    )


def _incident(name: str, site: str, alerts: list[Alert]) -> Incident:
    telling = [alert for alert in alerts if alert.confirmed_ns] or alerts
    main = min(
        telling, key=lambda a: ([*_CALLED].index(a.pattern), bool(a.cleared_ns), -abs(a.shift_db or 0))
    )
    for alert in alerts:
        alert.kind = main.kind
    incident, patterns = incident_of(name, site, alerts, main), {alert.pattern for alert in alerts}
    if main.onset_ns - incident.onset_ns > _CROSSING_NS or _end_ns(incident) - _end_ns(main) > _CROSSING_NS:
        length = (
            f"lasted {duration(incident.cleared_ns - incident.onset_ns)} from" if incident.cleared_ns else ""
        )
        incident.summary += f" The whole incident {length or 'began at'} {iso(incident.onset_ns)}."
    shows = "showed" if incident.cleared_ns else "shows"
    if len(incident.channels) > 1:
        incident.summary += f" It {shows} on {len(incident.channels)} hydrophones."
    if others := [words for pattern, words in _CALLED.items() if pattern in patterns - {main.pattern}]:
        incident.summary += f" It also {shows} as {' and '.join(others)}."
    return incident
