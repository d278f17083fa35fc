"""The three answers at the top of the page: the ocean, the instruments and the pipeline."""

from typing import Literal, NamedTuple

from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND, WEEK, iso_date
from hydrowatch.results.fleet import Channel


class Verdict(NamedTuple):
    tone: Literal["good", "quiet", "ocean", "fault"]
    headline: str
    detail: str = ""


def duration(span_ns: float) -> str:
    for unit_ns, name in ((365 * DAY, "years"), (DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if span_ns >= 2 * unit_ns:
            return f"{span_ns // unit_ns:.0f} {name}"
    return f"{max(span_ns, 0) // SECOND:.0f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def of_channel(channel: Channel) -> Verdict:
    """Instrument trouble comes first: it makes what the channel says of the ocean doubtful."""
    if faults := [alert for alert in channel.alerts if alert.kind == "instrument"]:
        return Verdict("fault", "Silent" if any(a.pattern == "silence" for a in faults) else "Sensor fault")
    if channel.live and channel.minute and not channel.usable:
        return Verdict("fault", "Unusable", channel.minute.quality)
    if channel.alerts:
        confirmed = any(alert.pattern != "early-warning" for alert in channel.alerts)
        return Verdict("ocean", "Ocean change" if confirmed else "Early warning")
    if scored := [week.week_ns for week in channel.weeks.values() if week.status == "scored"]:
        if channel.live and max(scored) < (channel.data_end_ns or 0) - 3 * WEEK:
            return Verdict("quiet", "No recent week")
        return Verdict("good", "As expected")
    return Verdict("quiet", "Learning")


def of_ocean(channels: list[Channel]) -> Verdict:
    tones = [of_channel(channel).tone for channel in channels]
    changed = [channel for channel, tone in zip(channels, tones, strict=True) if tone == "ocean"]
    if alerts := [alert for channel in changed for alert in channel.alerts]:
        confirmed = [alert for alert in alerts if alert.pattern != "early-warning"]
        ways = {alert.direction for alert in confirmed}
        way = "Quieter" if ways == {"low"} else "Louder" if ways == {"high"} else "Changed"
        detail = f"{count(len(alerts), 'open alert')} on {count(len(changed), 'channel')}"
        return Verdict("ocean", way if confirmed else "Early warning", detail)
    if judged := tones.count("good"):
        return Verdict("good", "As expected", f"on {judged:,} of {count(len(channels), 'channel')}")
    if any(of_channel(channel).headline != "Learning" for channel in channels):
        return Verdict("quiet", "Cannot tell", "no working channel has a recent week")
    return Verdict("quiet", "Learning", "no channel has a baseline yet")


def of_instruments(channels: list[Channel]) -> Verdict:
    if faulty := sum(of_channel(channel).tone == "fault" for channel in channels):
        return Verdict("fault", f"{faulty:,} in trouble", f"of {count(len(channels), 'channel')}")
    if live := sum(channel.live for channel in channels):
        return Verdict("good", "All working", count(live, "live channel"))
    return Verdict("quiet", "No fault on record", count(len(channels), "channel"))


def of_pipeline(channels: list[Channel], obstacle: str | None, late_s: float, now_ns: int) -> Verdict:
    """One stale channel is that channel's trouble. If even the freshest is stale, it is the pipeline's."""
    if obstacle:
        return Verdict("fault", "Not running", obstacle)
    if ends := [channel.data_end_ns or 0 for channel in channels if channel.live]:
        age = duration(now_ns - max(ends))
        if now_ns - max(ends) > late_s * SECOND:
            return Verdict("fault", f"{age} behind", "no channel has newer data")
        return Verdict("good", "Up to date", f"the newest data is {age} old")
    if last_ns := max((channel.data_end_ns or 0 for channel in channels), default=0):
        return Verdict("quiet", "No live feed", f"results up to {iso_date(last_ns)}")
    return Verdict("quiet", "No data yet", "waiting for the first packets")
