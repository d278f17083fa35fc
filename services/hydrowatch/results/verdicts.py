"""What to say of a series, a channel, the fleet and the pipeline. ``status`` and the page only display it.

The tone ``good`` is a claim that something was checked, and recently. Whatever is unknown is ``quiet``.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from hydrowatch.core.messages.alerts import FEED_PATTERNS, Alert
from hydrowatch.core.times import DAY, WEEK, duration, iso, iso_date
from hydrowatch.results.fleet import Channel

Severity = Literal["fault", "ocean", "quiet", "good"]
WORST_FIRST: dict[Severity, int] = {"fault": 0, "ocean": 1, "quiet": 2, "good": 3}

RECENT_NS = WEEK + 3 * DAY
"""The last full week ended at most seven days ago, and its data may take a few more to come."""
_ACCEPTED_NS = 365 * DAY

FEEDS: dict[str, tuple[Severity, str]] = {
    "ok": ("good", "Working"),
    "starting": ("quiet", "Starting"),
    "catching-up": ("quiet", "Catching up"),
    "doubtful": ("quiet", "Last minute unusable"),
    "silence": ("fault", "Silent"),
    "stuck": ("fault", "No new data"),
    "clock": ("fault", "Clock ahead"),
    "late": ("fault", "Late"),
    "unusable": ("fault", "Unusable"),
}
ACUTE = {"limit": "Limit passed", "pulses": "Pulses", "tone": "New tone", "loud": "Loud sound"}
"""What acute events in the ocean are called, the most telling first."""


class Assessment(NamedTuple):
    tone: Severity
    state: str
    """A fixed word for programs and styles."""
    label: str
    reason: str
    """One or two whole sentences."""


def of_feed(channel: Channel) -> Assessment:
    """Say whether usable data is coming in."""
    health, condition = channel.health, channel.condition
    if not health or condition == "history":
        until = f" Its data ends on {iso_date(end_ns - 1)}." if (end_ns := channel.data_end_ns) else ""
        return Assessment("quiet", "history", "Not live", f"{channel.name} has no live feed.{until}")
    if condition == "unchecked":
        since = iso(health.checked_ns or health.received_ns or 0)
        reason = f"Nothing has checked {channel.name} since {since}: the pipeline has stopped or is behind."
        return Assessment("fault", condition, "Not checked", reason)
    tone, label = FEEDS[condition]
    alerted = (alert.summary for alert in channel.alerts if alert.pattern == condition)
    found = health.reason if health.condition == condition else next(alerted)
    return Assessment(tone, condition, label, found or f"{label}.")


def why_not_judged(channel: Channel, band: str) -> Assessment | None:
    """Say why a band's last closed week was not compared with a baseline, however long ago that was."""
    if thin := channel.thin.get(band):
        cause = thin.reason or "it has too few usable minutes"
        return Assessment(
            "quiet", "not-judged", "Not judged", f"The week of {iso_date(thin.week_ns)} has no P10: {cause}."
        )
    if not (week := channel.weeks.get(band)):
        return Assessment("quiet", "learning", "Learning", f"{band} Hz has no full week yet.")
    if week.status == "excluded":
        reason = f"The week of {iso_date(week.week_ns)} spans two sensors or deployments."
        return Assessment("quiet", "not-judged", "Week left out", reason)
    if week.status != "scored":
        return Assessment("quiet", "learning", "Learning", f"{band} Hz has too few weeks for a baseline.")
    return None


def _of_weeks(channel: Channel, band: str) -> Assessment:
    if alerts := [alert for alert in channel.alerts if alert.band == band]:
        return _of_alerts(alerts)
    week, unjudged = channel.weeks.get(band), why_not_judged(channel, band)
    if unjudged and (band in channel.thin or not week):
        return unjudged
    assert week
    date = iso_date(week.week_ns)
    if channel.now_ns - week.week_ns - WEEK > RECENT_NS:
        if channel.live:
            reason = f"{band} Hz has had no week with enough usable minutes since that of {date}."
            return Assessment("quiet", "not-judged", "No recent week", reason)
        label = f"Ended {iso_date((channel.data_end_ns or week.week_ns + WEEK) - 1)}"
        return Assessment(
            "quiet", "ended", label, f"The last full week is that of {date}, and no feed is live."
        )
    if unjudged:
        return unjudged
    accepted = channel.accepted.get(band)
    if accepted and channel.now_ns - (accepted.accepted_ns or accepted.updated_ns) < _ACCEPTED_NS:
        reason = f"The week of {date} is as expected only since {_acceptance(accepted)}."
        return Assessment("good", "accepted", "Shift accepted", reason)
    return Assessment("good", "expected", "As expected", f"The week of {date} raised no alert.")


def _acceptance(alert: Alert) -> str:
    size = "" if alert.shift_db is None else f" of {alert.shift_db:+.1f} dB"
    when = f" at {iso(alert.accepted_ns)}" if alert.accepted_ns else ""
    return f"the shift{size} at {alert.band} Hz that began on {iso_date(alert.onset_ns)} was accepted{when}"


def _of_alerts(alerts: Sequence[Alert]) -> Assessment:
    """Instrument trouble comes first: it makes what the channel says of the ocean doubtful."""
    worst = max(
        alerts, key=lambda a: (a.kind == "instrument", a.pattern != "early-warning", abs(a.shift_db or 0))
    )
    if worst.kind == "instrument":
        return Assessment("fault", "sensor-fault", "Sensor fault", worst.summary)
    if acute := _acute(alerts):
        return acute
    if worst.pattern == "early-warning":
        return Assessment("ocean", "early-warning", "Early warning", worst.summary)
    return Assessment("ocean", "ocean-change", "Ocean change", worst.summary)


def _acute(alerts: Sequence[Alert]) -> Assessment | None:
    found = (alert for pattern in ACUTE for alert in alerts if alert.pattern == pattern)
    return next((Assessment("ocean", "acute", ACUTE[alert.pattern], alert.summary) for alert in found), None)


def of_channel(channel: Channel) -> Assessment:
    """Give the most important thing that there is to say of a channel."""
    if event := channel.maintenance:
        reason = (
            f"{channel.name} is under maintenance since {iso(event.start_ns)}, and its alerts go to nobody."
        )
        return Assessment("quiet", "maintenance", "Maintenance", reason)
    feed = of_feed(channel)
    if feed.tone == "fault":
        return feed
    if alerts := _level_alerts(channel):
        return _of_alerts(alerts)
    if channel.live and feed.tone != "good":
        return feed
    series = {band: _of_weeks(channel, band) for band in channel.present_bands}
    unjudged = [verdict for verdict in series.values() if verdict.tone != "good"]
    judged = {band: verdict for band, verdict in series.items() if verdict.tone == "good"}
    if not judged:
        if (
            not channel.live
            and channel.now_ns - (end_ns := channel.data_end_ns or channel.now_ns) > RECENT_NS
        ):
            return Assessment("quiet", "ended", f"Ended {iso_date(end_ns - 1)}", feed.reason)
        learning = Assessment("quiet", "learning", "Learning", f"{channel.name} has no baseline yet.")
        return next((verdict for verdict in unjudged if verdict.state != "learning"), learning)
    best = min(judged.values(), key=lambda verdict: verdict.state != "accepted")
    if unjudged:
        reason = f"Only {', '.join(judged)} Hz can be judged. {best.reason} {unjudged[0].reason}"
        return Assessment("quiet", "partly-judged", "Partly judged", reason)
    return best


def of_ocean(channels: Sequence[Channel], verdicts: Sequence[Assessment]) -> Assessment:
    """Answer whether the ocean has changed. ``verdicts`` holds ``of_channel`` of each channel."""
    pairs = list(zip(channels, verdicts, strict=True))
    changed = [channel for channel, verdict in pairs if verdict.tone == "ocean"]
    if alerts := [alert for channel in changed for alert in _level_alerts(channel)]:
        ways = {alert.direction for alert in alerts if alert.pattern not in ("early-warning", *ACUTE)}
        reason = f"{_count(len(alerts), 'open alert')} on {_count(len(changed), 'channel')}"
        if channels[0].now_ns - (last_ns := max(alert.updated_ns for alert in alerts)) > RECENT_NS:
            reason += f", as of {iso_date(last_ns)}"
        label = "Quieter" if ways == {"low"} else "Louder" if ways == {"high"} else "Changed"
        if acute := _acute(alerts):
            label = f"{label}; {acute.label.lower()}" if ways else acute.label
            return acute._replace(label=label, reason=f"{reason}. {acute.reason}")
        if not ways:
            return Assessment("ocean", "early-warning", "Early warning", f"{reason}.")
        return Assessment("ocean", "ocean-change", label, f"{reason}.")
    if doubtful := {c.name: v.label.lower() for c, v in pairs if any(a.kind == "ocean" for a in c.alerts)}:
        causes = ", ".join(sorted(set(doubtful.values())))
        reason = f"An ocean alert is open on {_some(list(doubtful))}, which cannot confirm it ({causes})."
        return Assessment("ocean", "unconfirmed", "Unconfirmed change", reason)
    states = [verdict.state for verdict in verdicts]
    if good := sum(verdict.tone == "good" for verdict in verdicts):
        reason = f"Checked on {good:,} of {_count(len(channels), 'channel')}"
        if accepted := states.count("accepted"):
            return Assessment(
                "good", "accepted", "Shift accepted", f"{reason}, {accepted:,} at a new normal."
            )
        return Assessment("good", "expected", "As expected", f"{reason}.")
    if partly := states.count("partly-judged"):
        reason = f"Only some bands of {_count(partly, 'channel')} can be judged. They raised no alert."
        return Assessment("quiet", "partly-judged", "Partly judged", reason)
    if set(states) <= {"learning", "starting"}:
        return Assessment("quiet", "learning", "Learning", "No channel has a baseline yet.")
    return Assessment(
        "quiet", "unknown", "Cannot tell", "No working channel has a recent week that was judged."
    )


def of_instruments(channels: Sequence[Channel], verdicts: Sequence[Assessment]) -> Assessment:
    """Answer whether every hydrophone works. ``verdicts`` holds ``of_channel`` of each channel."""
    pairs = zip(channels, verdicts, strict=True)
    if faulty := [c.name for c, verdict in pairs if verdict.tone == "fault" and verdict.state != "unchecked"]:
        reason = f"{_some(faulty)}, of {_count(len(channels), 'channel')}."
        return Assessment("fault", "trouble", f"{len(faulty):,} in trouble", reason)
    live = [channel.condition for channel in channels if channel.live]
    if not live:
        return Assessment("quiet", "history", "No open fault", "No channel has a live feed.")
    working = live.count("ok")
    reason = f"Usable data is known to come from {working:,} of {_count(len(live), 'live channel')}."
    if working == len(live):
        return Assessment("good", "ok", "All working", reason)
    return Assessment("quiet", "unknown", f"{working:,} working" if working else "Cannot tell", reason)


def of_pipeline(
    channels: Sequence[Channel], obstacle: str | None = None, stalled: Mapping[str, int] | None = None
) -> Assessment:
    """Answer whether results keep up.

    ``obstacle`` is why the asking process cannot work, if it cannot. ``stalled`` is from ``read_stalled``.
    """
    if obstacle:
        return Assessment(
            "fault", "blocked", "Not running", f"{obstacle[0].upper()}{obstacle[1:].rstrip('.')}."
        )
    if stalled:
        since = iso(min(stalled.values()))
        reason = f"Input has waited for {', '.join(stalled)} since {since}. A worker has stopped or is stuck."
        return Assessment("fault", "stalled", "Stalled", reason)
    live = [channel for channel in channels if channel.live]
    if not live:
        if last_ns := max((channel.data_end_ns or 0 for channel in channels), default=0):
            return Assessment(
                "quiet", "history", "No live feed", f"Results go up to {iso_date(last_ns - 1)}."
            )
        return Assessment("quiet", "empty", "No data yet", "The first packets have not come.")
    if unchecked := [c.health for c in live if c.health and c.condition == "unchecked"]:
        since = iso(max(health.checked_ns or health.received_ns or 0 for health in unchecked))
        which = "any channel" if len(unchecked) == len(live) else _some([h.channel for h in unchecked])
        reason = f"The pipeline has not reported on {which} since {since}. It has stopped or is far behind."
        return Assessment("fault", "stalled", "Stalled", reason)
    ends = [end_ns for channel in live if (end_ns := channel.data_end_ns)]
    age = f"The newest data is {duration(live[0].now_ns - max(ends))} old." if ends else "No data is usable."
    conditions = {channel.condition for channel in live if not channel.maintenance}
    if not conditions:
        return Assessment(
            "quiet", "maintenance", "Maintenance", f"Every live channel is under maintenance. {age}"
        )
    if conditions <= {"silence", "stuck", "clock", "late"}:
        return Assessment("fault", "starved", "No fresh data", f"No channel delivers on time. {age}")
    if not ends or not conditions & {"ok", "starting", "doubtful", "unusable"}:
        return Assessment("quiet", "catching-up", "Catching up", age)
    return Assessment("good", "ok", "Up to date", age)


def _level_alerts(channel: Channel) -> list[Alert]:
    return [alert for alert in channel.alerts if alert.pattern not in FEED_PATTERNS]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{', '.join(names[:2])} and {len(names) - 2:,} more"
