"""A review turns all that is known of a site into its alerts and incidents. It keeps no state."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import structs

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Alert
from hydrowatch.core.messages.incidents import Incident, retired_from
from hydrowatch.core.times import LATEST
from hydrowatch.noise.episodes.sentences import Cause, alert_sentence
from hydrowatch.noise.incidents import grouping, labelling
from hydrowatch.noise.incidents.acute import acute_incidents, join_weekly
from hydrowatch.noise.incidents.comparison import Comparison
from hydrowatch.noise.incidents.earlier import keep_alert_ids, keep_incident_ids
from hydrowatch.noise.incidents.records import Hydrophone
from hydrowatch.noise.incidents.site_levels import SiteLevels


class SiteResults(NamedTuple):
    alerts: list[Alert]
    incidents: list[Incident]
    compared_with: dict[str, list[str]]
    """For each channel, those with which it has shared enough weeks in some band."""

    def of(self, channels: Collection[str], start_ns: int) -> "SiteResults":
        """Keep what concerns these channels, and was raised by a week from ``start_ns`` on."""
        alerts = [a for a in self.alerts if a.channel in channels and a.raised_ns > start_ns]
        kept = {alert.incident for alert in alerts}
        return self._replace(alerts=alerts, incidents=[one for one in self.incidents if one.id in kept])


def review_site(name: str, site: Sequence[Hydrophone], settings: ForecasterSettings) -> SiteResults:
    retired = {hydrophone.name for hydrophone in site if retired_from(hydrophone.events) < LATEST}
    bands = Counter(band for hydrophone in site for band, weeks in hydrophone.series.items() if weeks)
    levels = {band: SiteLevels(site, band) for band in sorted(bands) if bands[band] > 1}
    explained: list[tuple[Alert, Cause | None]] = [
        found for one in levels.values() for found in Comparison(one, settings).alerts()
    ]
    acute = []
    for hydrophone in site:
        for finding in hydrophone.findings:
            alert = Alert(**structs.asdict(structs.replace(finding, revision=0)))
            if alert.pattern in ACUTE_PATTERNS:
                _apply_log(alert, hydrophone)
                acute.append(alert)
                continue
            cause = labelling.cause_of(alert, hydrophone, levels.get(finding.band))
            alert.kind = "instrument" if cause and cause.evidence != "shared" else "ocean"
            explained.append((alert, cause))
    by_name = {hydrophone.name: hydrophone for hydrophone in site}
    for alert, cause in explained:
        _apply_log(alert, by_name[alert.channel])
        alert.summary = alert_sentence(alert, cause)
    alerts, earlier = [alert for alert, _ in explained], [old for one in site for old in one.earlier]
    keep_alert_ids(alerts, earlier)
    causes = {alert.id: cause for alert, cause in explained}
    groups = keep_incident_ids(name, grouping.group(name, alerts), earlier)
    incidents = [grouping.weekly_incident(one, name, members, causes) for one, members in groups.items()]
    kept_ids = {old.incident for old in earlier}  # People know these from before an upgrade.
    free = [incident for incident in incidents if incident.id not in kept_ids]
    incidents = [one for one in incidents if one.id in kept_ids] + join_weekly(
        acute_incidents(name, acute), free, alerts
    )
    partners = {
        name: [other for other in _partners(name, [*levels.values()]) if not retired & {name, other}]
        for name in by_name
    }
    return SiteResults(alerts + acute, incidents, partners)


def _apply_log(alert: Alert, hydrophone: Hydrophone) -> None:
    """Enter when an operator accepted the alert, and end it if its hydrophone has been retired."""
    if alert.ending == "accepted":
        alert.accepted_ns = next((one.accepted_ns for one in hydrophone.accepts if one.settles(alert)), None)
    if alert.cleared_ns is None and (retired_ns := retired_from(hydrophone.events)) < LATEST:
        alert.status, alert.ending, alert.cleared_ns = "cleared", "retired", max(retired_ns, alert.updated_ns)


def _partners(channel: str, bands: list[SiteLevels]) -> list[str]:
    return sorted(
        {
            partner.name
            for levels in bands
            for partner in levels.partners(channel)
            if len(levels.shared_before(channel, partner.name, LATEST)) >= SHARED_WEEKS
        }
    )
