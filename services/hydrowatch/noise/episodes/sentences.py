"""Every sentence of a weekly alert, an early warning or an incident. Each number in one is a field of it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from hydrowatch.core.messages.alerts import SENSOR_CHANGE_DB, Alert, Ending
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.names import band_order
from hydrowatch.core.times import WEEK, iso_date

_MOST_NAMES = 5
_ENDINGS: dict[Ending | None, str] = {
    "overtaken": "A larger shift then took over.",
    "accepted": "It was accepted as the new normal by an operator.",
    "lasted": "It was accepted as the new normal because it lasted.",
    "replaced": "It ended when a sensor or the source of the levels changed.",
    "retired": "It ended when a hydrophone was retired.",
    "lapsed": "It ended when the baseline had to be learned anew.",
}
_CAUSES = {
    "shared": "{} moved with it.",
    "alone": "It is likely an instrument fault, as most of it is missing at {}.",
    "coincidence": "It is likely an instrument fault, as it coincides with {}.",
    "compared": "The change is in this instrument.",
    "pair": "One of the two instruments has changed, and it takes a third to tell which.",
}


class Cause(NamedTuple):
    """Why an alert is put down to the ocean or to the instrument."""

    evidence: Literal["shared", "alone", "coincidence", "compared", "pair"]
    names: Sequence[str] = ()
    """The other hydrophones, or what it coincides with."""


def alert_sentence(alert: Alert, cause: Cause | None = None) -> str:
    return _joined(_change(alert, f"{alert.channel} at {alert.band} Hz", True), *_remarks(alert, cause))


def incident_sentence(incident: Incident, lead: Alert, alerts: Sequence[Alert], cause: Cause | None) -> str:
    """Give the sizes of the ``lead`` alert, the incident's own dates, and where else it shows."""
    still_open = [alert for alert in alerts if not alert.cleared_ns]
    subject, count = f"{lead.channel} at {lead.band} Hz", len({a.channel for a in still_open or alerts})
    if cause and cause.evidence == "shared" and count > 1:
        subject, cause = f"The ocean at {incident.site}, at {lead.band} Hz,", None
    dated = (lead.onset_ns, lead.last_ns) == (incident.onset_ns, incident.last_ns)
    span = f"lasted {_span(incident)}" if incident.cleared_ns else f"began {_when(incident)}"
    going_on = {alert.band for alert in still_open}
    bands, ended = (
        sorted(some - {lead.band}, key=band_order) for some in (going_on, {*incident.bands} - going_on)
    )
    return _joined(
        _change(lead, subject, dated),
        not dated and f"The incident {span}.",
        count > 1 and f"It {'shows' if still_open else 'showed'} on {count} hydrophones.",
        bands and f"It also shows at {_bands(bands)}.",
        ended and f"{'Earlier it' if going_on else 'It'} also showed at {_bands(ended)}.",
        *_remarks(lead, cause),
    )


def _change(alert: Alert, subject: str, dated: bool) -> str:
    """Say how large a change is. Unless ``dated``, its length stands in place of its dates."""
    shift_db = alert.shift_db or 0
    normal = (
        f"normal, compared with {_listed(alert.compared_with)}" if alert.compared_with else "its baseline"
    )
    side = f"{'below' if shift_db < 0 else 'above'} {normal}"
    size = f"{abs(shift_db):.1f} ± {max(alert.shift_u_db or 0, 0.1):.1f} dB {side}"
    mean, peak = f"{alert.mean_db:+.1f} dB", f"with a peak of {alert.peak_db:+.1f} dB"
    length = f"over {((alert.last_ns or 0) - alert.onset_ns) // WEEK + 1} weeks"
    if alert.pattern == "early-warning":
        length = "on part of a week"
        subject = f"Provisional: {subject.replace('The ocean', 'the ocean', 1)}"
    if alert.onset_ns == alert.last_ns:
        once = "on one day" if alert.pattern == "early-warning" else "in one week"
        return f"{subject} was {size} {_when(alert) if dated else once}."
    rate = f" by {alert.drift_db_per_year:+.1f} dB a year" if alert.drift_db_per_year else ""
    if not alert.cleared_ns:
        since = f"since {_when(alert).partition(' ')[2]}" if dated else length
        drift = f", and is drifting{rate}" if alert.pattern == "drift" else ""
        return f"{subject} is {size}{drift}. It has averaged {mean} {since}, {peak}."
    span = _span(alert) if dated else length
    if alert.pattern == "drift":
        return f"{subject} drifted{rate} to {size}. It averaged {mean} {span}, {peak}."
    return f"{subject} was on average {size} {span}, {peak}."


def _remarks(alert: Alert, cause: Cause | None) -> list[object]:
    warning, large = alert.pattern == "early-warning", abs(alert.shift_db or 0) >= SENSOR_CHANGE_DB
    # The weeks up to the one that raised it were forecast by a baseline that was following the drift.
    followed = alert.pattern == "drift" and not alert.compared_with and alert.status == "raised"
    return [
        "It did not go on to raise a weekly alert."
        if warning and alert.cleared_ns
        else _ENDINGS.get(alert.ending),
        followed and "The baseline has followed it until now, so the whole change is larger.",
        alert.young and "The series is young, so this may be a season not yet seen.",
        _CAUSES[cause.evidence].format(_listed(cause.names)) if cause else None,
        large and not cause and alert.kind == "ocean" and "At this size, check the sensor first.",
    ]


def _when(news: Alert | Incident) -> str:
    return f"{'on' if news.pattern == 'early-warning' else 'in the week of'} {iso_date(news.onset_ns)}"


def _span(news: Alert | Incident) -> str:
    first, last = iso_date(news.onset_ns), iso_date(news.last_ns or 0)
    if news.pattern == "early-warning":
        return f"from {first} to {last}"
    return f"from the week of {first} to that of {last}"


def _joined(*sentences: object) -> str:
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _bands(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        return f"{', '.join(names[: _MOST_NAMES - 1])} Hz and in {len(names) - _MOST_NAMES + 1} more bands"
    return f"{_listed(names)} Hz"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
