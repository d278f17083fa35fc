"""Carries the ids that an earlier release announced over to the episodes that this one finds."""

from collections.abc import Sequence

from hydrowatch.core.messages.alerts import Alert, EarlierAlert
from hydrowatch.core.times import LATEST


def keep_alert_ids(alerts: Sequence[Alert], earlier: Sequence[EarlierAlert]) -> None:
    """Give each earlier id to the latest alert of its series and direction that overlaps it in time."""
    found, announced = {alert.id for alert in alerts}, {old.id for old in earlier}
    for old in sorted(earlier, key=lambda old: (-old.updated_ns, old.id)):
        heirs = [
            alert
            for alert in alerts
            if (alert.channel, alert.band, alert.direction) == (old.channel, old.band, old.direction)
            and (old.id not in found and alert.id not in announced)
            and bool(alert.compared_with) == old.compared
            and alert.onset_ns < old.updated_ns
            and old.onset_ns < (alert.cleared_ns or LATEST)
        ]
        if heirs:
            max(heirs, key=lambda alert: alert.raised_ns).id = old.id


def keep_incident_ids(
    site: str, incidents: dict[str, list[Alert]], earlier: Sequence[EarlierAlert]
) -> dict[str, list[Alert]]:
    """Rename each incident after the earlier one of its first announced alert, if that id is free."""
    announced = {old.id: old.incident for old in earlier if old.incident and old.site == site}
    renamed: dict[str, list[Alert]] = {}
    for name, alerts in incidents.items():
        olds = [announced[alert.id] for alert in alerts if alert.id in announced]
        free = [old for old in olds if old not in renamed and old not in incidents]
        renamed[free[0] if free and name not in olds else name] = alerts
    return renamed
