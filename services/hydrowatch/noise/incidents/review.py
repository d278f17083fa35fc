"""A review turns all that is known of a site into its alerts and incidents. It keeps no state."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Alert
from hydrowatch.core.messages.incidents import Incident, retired_from
from hydrowatch.core.times import LATEST
from hydrowatch.noise.incidents import grouping, labelling, wording
from hydrowatch.noise.incidents.acute import acute_incidents, join_weekly
from hydrowatch.noise.incidents.comparison import Comparison
from hydrowatch.noise.incidents.earlier import keep_alert_ids, keep_incident_ids
from hydrowatch.noise.incidents.records import Hydrophone


class Review(NamedTuple):
    alerts: list[Alert]
    incidents: list[Incident]
    compared_with: dict[str, list[str]]
    """For each channel, those with which it has shared enough weeks in some band."""

    def of(self, channels: Collection[str], start_ns: int) -> "Review":
        """Keep what concerns these channels, and had not ended by ``start_ns``."""
        alerts = [a for a in self.alerts if a.channel in channels and (a.cleared_ns or LATEST) > start_ns]
        kept = {alert.incident for alert in alerts}
        return self._replace(alerts=alerts, incidents=[one for one in self.incidents if one.id in kept])


def review_site(name: str, site: Sequence[Hydrophone], settings: ForecasterSettings) -> Review:
    retired = {hydrophone.name for hydrophone in site if retired_from(hydrophone.events) < LATEST}
    bands = Counter(band for hydrophone in site for band, weeks in hydrophone.series.items() if weeks)
    comparisons = {band: Comparison(site, band, settings) for band in sorted(bands) if bands[band] > 1}
    departures = {band: comparison.departures() for band, comparison in comparisons.items()}
    alerts = [
        wording.departure_alert(one, comparisons[band]) for band in departures for one in departures[band]
    ]
    labels, acute = {}, []
    for hydrophone in site:
        for finding in hydrophone.findings:
            if finding.pattern in ACUTE_PATTERNS:
                acute.append(Alert(**asdict(replace(finding, revision=0))))
                _retire(acute[-1], hydrophone)
                continue
            band = finding.band
            labels[finding.id] = labelling.label(
                finding, hydrophone, comparisons.get(band), departures.get(band, ())
            )
            alerts.append(wording.labelled_alert(finding, labels[finding.id]))
    earlier = [old for hydrophone in site for old in hydrophone.earlier]
    by_name, labelled = {hydrophone.name: hydrophone for hydrophone in site}, [a.id for a in alerts]
    for alert in alerts:
        accepts = [accept for accept in by_name[alert.channel].accepts if accept.settles(alert)]
        if alert.status == "accepted" and accepts:
            alert.accepted_ns = accepts[0].accepted_ns
        _retire(alert, by_name[alert.channel])
    keep_alert_ids(alerts, earlier)
    labels = {alert.id: labels[own] for alert, own in zip(alerts, labelled, strict=True) if own in labels}
    incidents = []
    for incident_id, members in keep_incident_ids(name, grouping.group(name, alerts), earlier).items():
        incidents.append(wording.incident_of(incident_id, name, members, labels))
        for alert in members:
            alert.incident = incident_id
    kept_ids = {old.incident for old in earlier}  # People know these from before an upgrade.
    free = [incident for incident in incidents if incident.id not in kept_ids]
    incidents = [one for one in incidents if one.id in kept_ids] + join_weekly(
        acute_incidents(name, acute), free, alerts
    )
    partners = {
        name: [other for other in _partners(name, [*comparisons.values()]) if not retired & {name, other}]
        for name in by_name
    }
    return Review(alerts + acute, incidents, partners)


def _retire(alert: Alert, hydrophone: Hydrophone) -> None:
    """End the alert if its hydrophone has been taken out of service."""
    if alert.cleared_ns is None and (retired_ns := retired_from(hydrophone.events)) < LATEST:
        alert.status, alert.ending, alert.cleared_ns = "cleared", "retired", max(retired_ns, alert.updated_ns)


def _partners(channel: str, comparisons: list[Comparison]) -> list[str]:
    return sorted(
        {
            partner.name
            for comparison in comparisons
            for partner in comparison.partners(channel)
            if len(comparison.shared_before(channel, partner.name, LATEST)) >= SHARED_WEEKS
        }
    )
