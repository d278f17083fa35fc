"""Queries on incidents, sites and the operator's log."""

from dataclasses import replace

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Event, Incident, SiteMember
from hydrowatch.core.names import matches
from hydrowatch.core.times import LATEST, WEEK, iso_date
from hydrowatch.results.reader import Reader


def read_incidents(reader: Reader, **equal: object) -> list[Incident]:
    """Return incidents in the order in which they were raised. A pattern may name a site or a channel."""
    found = [
        incident
        for incident in replace(reader, patterns=(), bands=()).read(Incident, **equal)
        if not reader.bands or set(reader.bands) & set(incident.bands)
        if not reader.patterns or any(matches(name, reader.patterns) for name in _names(incident))
    ]
    return sorted(found, key=lambda incident: (incident.raised_ns, incident.site, incident.id))


def worst_first(incidents: list[Incident]) -> list[Incident]:
    """Sort the open incidents before the others, and each of those by the size of the change."""
    return sorted(incidents, key=lambda incident: (incident.cleared_ns is not None, -abs(incident.shift_db)))


def alerts_of(reader: Reader, incident: Incident) -> list[Alert]:
    """A withdrawn incident's alerts may be withdrawn too, or belong to another incident by now."""
    return Reader(reader.database).including_withdrawn().read(Alert, id=incident.alerts)


def why_withdrawn(reader: Reader, incident: Incident) -> str:
    """Say what is known of the reason, or return "" if the incident stands."""
    if incident.status != "withdrawn":
        return ""
    if heirs := {a.incident or "" for a in alerts_of(reader, incident) if a.status != "withdrawn"}:
        return f"It was withdrawn because its alerts now belong to {', '.join(sorted(heirs))}."
    during = Reader(reader.database).between(incident.onset_ns - WEEK, incident.updated_ns)
    logged = [
        f"{event.kind} of {event.channel} from {iso_date(event.start_ns)}"
        for event in read_events(during, channel=incident.channels)
        if event.kind != "note"
    ]
    if logged:
        return f"It was withdrawn, and the operator's log has for its time: {'; '.join(logged)}."
    return "It was withdrawn because its weeks were corrected or removed, or judged again by other settings."


def read_sites(reader: Reader) -> dict[str, list[SiteMember]]:
    """Return the hydrophones of each site. A channel has a site once it has a weekly level."""
    sites: dict[str, list[SiteMember]] = {}
    for member in Reader(reader.database).read(SiteMember):
        sites.setdefault(member.site, []).append(member)
    return sites


def read_events(reader: Reader, **equal: object) -> list[Event]:
    """Return the entries of the operator's log that touch the selected time, oldest first."""
    found = [
        event
        for event in reader.between().read(Event, **equal)
        if event.start_ns < reader.end_ns and _last_moment(event) >= reader.start_ns
    ]
    return sorted(found, key=lambda event: (event.start_ns, event.channel, event.id))


def under_maintenance(reader: Reader, now_ns: int) -> dict[str, Event]:
    """Return the maintenance that is going on, by channel. Nobody is told of those channels' alerts."""
    now = Reader(reader.database).between(now_ns, now_ns + 1)
    return {event.channel: event for event in read_events(now, kind="maintenance")}


def _names(incident: Incident) -> list[str]:
    return [incident.site, *incident.channels]


def _last_moment(event: Event) -> int:
    if event.end_ns:
        return event.end_ns - 1
    return LATEST if event.left_out else event.start_ns
