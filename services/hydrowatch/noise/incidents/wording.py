"""This module writes the alerts and incidents of a site, each with its one-sentence summary."""

from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from hydrowatch.core.messages.alerts import Alert, Finding
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.names import band_order
from hydrowatch.core.times import iso_date
from hydrowatch.noise.incidents.comparison import Comparison
from hydrowatch.noise.incidents.departures import Departure, Outcome
from hydrowatch.noise.incidents.labelling import Label

_SUSPICIOUS_DB = 10
"""A change of this size is more often the sensor than the sea."""
_MOST_NAMES = 4
_ENDINGS: dict[Outcome, str] = {
    "accepted": ", accepted as the new normal by an operator",
    "lasted": ", accepted as the new normal because it lasted",
    "replaced": ", until a sensor was changed",
}
_PATTERNS: tuple[Literal["drift", "shift", "extreme-week", "early-warning"], ...]
_PATTERNS = ("drift", "shift", "extreme-week", "early-warning")


def labelled_alert(finding: Finding, label: Label) -> Alert:
    """Make an alert of a finding. One that 0.1.0 called a fault says so already, and stays one."""
    alert = Alert(**structs.asdict(structs.replace(finding, revision=0)))
    if finding.kind == "ocean":
        alert.kind, alert.summary = label.kind, f"{_statement(finding)}{_because(label, finding)}."
    return alert


def departure_alert(departure: Departure, comparison: Comparison) -> Alert:
    (size_db, u_db, rate), at = departure.size(), comparison.week_ns
    since, last = iso_date(at(departure.onset)), iso_date(at(departure.last))
    over, single = departure.outcome in ("ended", "replaced"), departure.onset == departure.last
    when = f"from the week of {since} to that of {last}" if over else f"since the week of {since}"
    verdict = "so the change is in this instrument"
    if not departure.certain:
        verdict = "one of the two instruments has changed, and it takes a third to tell which"
    status: Literal["raised", "updated", "cleared", "accepted"] = "cleared" if over else "accepted"
    if departure.outcome == "open":
        status = "raised" if departure.now == departure.raised else "updated"
    return Alert(
        id=comparison.alert_id(departure),
        channel=departure.channel,
        band=comparison.band,
        kind="instrument",
        pattern="drift" if rate else "extreme-week" if single else "shift",
        status=status,
        direction="low" if departure.sign < 0 else "high",
        onset_ns=at(departure.onset),
        raised_ns=at(departure.raised + 1),
        updated_ns=at(departure.now + 1),
        cleared_ns=None if departure.outcome == "open" else at(departure.now + 1),
        shift_db=round(size_db, 2),
        shift_u_db=round(u_db, 2),
        drift_db_per_year=round(rate, 2) if rate else None,
        compared_with=departure.partners,
        summary=f"{departure.channel} at {comparison.band} Hz {'was' if over or single else 'has been'} "
        f"{_size(size_db, u_db)} its usual place beside {_listed(departure.partners)} "
        f"{f'in the week of {since}' if single else when}{_drifting(rate)}"
        f"{_ENDINGS.get(departure.outcome, '')}{', ' if departure.certain else '; '}{verdict}.",
    )


def incident_of(name: str, site: str, alerts: Sequence[Alert], labels: dict[str, Label]) -> Incident:
    """Describe an incident by the largest of its open alerts, or of all if none is open."""
    still_open = [alert for alert in alerts if alert.cleared_ns is None]
    current = still_open or alerts
    firm = [alert for alert in current if alert.pattern != "early-warning"] or current
    # The other hydrophones measure a fault without the ocean's own changes.
    worst = max(firm, key=lambda alert: (bool(alert.compared_with), abs(alert.shift_db or 0)))
    status: Literal["raised", "updated", "cleared", "accepted"]
    raised_ns, updated_ns = min(a.raised_ns for a in alerts), max(a.updated_ns for a in alerts)
    if still_open:
        status = "raised" if updated_ns == raised_ns else "updated"
    else:
        status = "accepted" if any(alert.status == "accepted" for alert in alerts) else "cleared"
    incident = Incident(
        id=name,
        site=site,
        kind=worst.kind,
        pattern=next(pattern for pattern in _PATTERNS if pattern == worst.pattern),
        status=status,
        direction=worst.direction or "high",
        onset_ns=sorted(alert.onset_ns for alert in alerts)[(len(alerts) - 1) // 2],
        raised_ns=raised_ns,
        updated_ns=updated_ns,
        cleared_ns=None if still_open else max(alert.cleared_ns or 0 for alert in alerts),
        accepted_ns=None if still_open else max(alert.accepted_ns or 0 for alert in alerts) or None,
        channel=worst.channel,
        band=worst.band,
        shift_db=worst.shift_db or 0,
        shift_u_db=worst.shift_u_db or 0,
        drift_db_per_year=worst.drift_db_per_year,
        channels=sorted({alert.channel for alert in alerts}),
        bands=sorted({alert.band for alert in alerts}, key=band_order),
        alerts=[alert.id for alert in alerts],
        summary=worst.summary,
    )
    incident.onset_ns = min(incident.onset_ns, raised_ns)
    if len(alerts) > 1:
        incident.summary = _summary(incident, worst, labels.get(worst.id))
    return incident


def _summary(incident: Incident, worst: Alert, label: Label | None) -> str:
    if incident.kind == "instrument" or label is None or label.evidence != "shared":
        others = [name for name in incident.channels if name != worst.channel]
        bands = [band for band in incident.bands if band != worst.band]
        also = [f"at {_listed(bands)} Hz"] * bool(bands) + [f"on {_listed(others)}"] * bool(others)
        return worst.summary + (f" It also shows {' and '.join(also)}." if also else "")
    over, since = incident.status == "cleared", iso_date(incident.onset_ns)
    when = f"from {since} to {iso_date(incident.cleared_ns or 0)}" if over else f"since {since}"
    hydrophones = sorted({*incident.channels, *label.detail})
    ending = (
        _ENDINGS["accepted" if incident.accepted_ns else "lasted"] if incident.status == "accepted" else ""
    )
    return (
        f"{'Provisional: the' if worst.pattern == 'early-warning' else 'The'} ocean at {incident.site} "
        f"{'was' if over else 'has been'} {_size(incident.shift_db, incident.shift_u_db)} its baseline at "
        f"{worst.band} Hz {when}{_drifting(incident.drift_db_per_year)}{ending}. "
        f"It shows on {len(hydrophones)} hydrophones"
        f"{f', at {_listed(incident.bands)} Hz' if len(incident.bands) > 1 else ''}."
        f"{' It may be a season that the series has not seen yet.' if worst.young else ''}"
    )


def _statement(finding: Finding) -> str:
    return finding.summary.removesuffix(".").removesuffix("; at this size, check the sensor first")


def _because(label: Label, finding: Finding) -> str:
    if label.evidence == "shared":
        return f"; {_listed(label.detail)} moved with it"
    if label.evidence == "alone":
        return f"; likely an instrument fault, as {_listed(label.detail)} did not move with it"
    if label.evidence == "coincidence":
        return f"; likely an instrument fault, as it coincides with {label.detail[0]}"
    return "; at this size, check the sensor first" if abs(finding.shift_db or 0) >= _SUSPICIOUS_DB else ""


def _size(shift_db: float, u_db: float) -> str:
    return f"{abs(shift_db):.1f} ± {max(u_db, 0.1):.1f} dB {'below' if shift_db < 0 else 'above'}"


def _drifting(rate: float | None) -> str:
    return f", drifting by {rate:+.1f} dB a year" if rate else ""


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
