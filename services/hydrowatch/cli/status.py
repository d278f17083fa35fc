"""``status``: each channel and series at a glance."""

from typing import TYPE_CHECKING

from hydrowatch.cli.alerts import say_by_incident
from hydrowatch.cli.app import Config, Db, app, open_results
from hydrowatch.cli.output import counted, say, say_table
from hydrowatch.cli.unjudged import say_not_judged
from hydrowatch.core import times
from hydrowatch.core.config import load
from hydrowatch.core.config.sites import SHARED_WEEKS
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.detections import BLOCK, Detections, SensorEffort
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth

if TYPE_CHECKING:
    from hydrowatch.results.fleet import Channel
    from hydrowatch.results.reader import Reader

_TROUBLES = ("gaps", "overlaps", "damaged", "stray", "flat", "clipped", "calibration", "timing", "expired")


@app.command()
def status(db: Db = None, config: Config = None) -> None:
    """Show stream health, the latest week of each series, and open alerts."""
    from hydrowatch.results.fleet import read_channels, read_stalled
    from hydrowatch.results.incidents import read_incidents
    from hydrowatch.results.notifications import read_failing

    settings = load(config, db=db)
    with open_results(settings.db) as reader:
        channels = read_channels(reader, settings.http.history_days)
        _fleet(channels, read_stalled(reader))
        _channels(reader, channels)
        _series(reader, channels)
        _sites(reader)
        _rates(reader)
        alerts = reader.read(Alert, cleared_ns=None)
        say(f"{counted(len(alerts), 'open alert')}{':' if alerts else '.'}")
        say_by_incident(alerts, read_incidents(reader, cleared_ns=None))
        for sentence in read_failing(reader):
            say(sentence)
        if letters := reader.count(DeadLetter):
            say(f"{counted(letters, 'dead letter')}: see `hydrowatch export dead-letters`.")


def _fleet(channels: list["Channel"], stalled: dict[str, int]) -> None:
    from hydrowatch.results import verdicts

    each = [verdicts.of_channel(channel) for channel in channels]
    for subject, verdict in (
        ("Ocean", verdicts.of_ocean(channels, each)),
        ("Instruments", verdicts.of_instruments(channels, each)),
        ("Pipeline", verdicts.of_pipeline(channels, stalled=stalled)),
    ):
        say(f"{subject + ':':13}{verdict.label}. {verdict.reason}")
    say("")


def _channels(reader: "Reader", channels: list["Channel"]) -> None:
    from hydrowatch.results.reader import EXCLUDED
    from hydrowatch.results.verdicts import of_feed

    rows, notes = [], []
    for channel in channels:
        if not (health := channel.health):
            continue
        feed, counts = of_feed(channel), health.counts
        rows.append(
            (
                channel.name,
                feed.label,
                channel.data_end_ns and times.iso(channel.data_end_ns),
                None if health.latency_s is None else times.duration(health.latency_s * times.SECOND),
                EXCLUDED if channel.minute and channel.minute.quality == EXCLUDED else health.quality,
                f"{counts.get('minutes', 0):,}",
                ", ".join(f"{counts[name]:,} {name}" for name in _TROUBLES if name in counts) or None,
            )
        )
        if feed.state not in ("ok", "history", "unchecked") and feed.tone != "fault":  # faults have alerts
            notes.append(feed.reason)
        if health.problem:
            notes.append(f"{channel.name} gets no levels: {health.problem}")
        if bands := health.bands_left_out:
            notes.append(f"{channel.name} leaves out {', '.join(bands)}: {next(iter(bands.values()))}")
        if channel.unfilled:
            notes.append(channel.unfilled.advice)
        notes += filter(None, (channel.unused_advice, channel.recalibration_advice))
    if skipped := reader.count(StreamHealth, skipped=True):
        notes.append(f"{counted(skipped, 'other channel')} skipped.")
    if rows:
        say_table(("channel", "feed", "data until", "latency", "last minute", "minutes", "seen"), rows)
    if rows or notes:
        for note in (*notes, ""):
            say(note)


def _rates(reader: "Reader") -> None:

    if not (latest := reader.newest(SensorEffort)):
        return
    from hydrowatch.results.export.rates import rates

    rows = []
    for last in latest:
        until = times.iso(last.time_ns + BLOCK)
        day = rates(reader.between(last.time_ns, last.time_ns + 1), "1d", site=last.site, sensor=last.sensor)
        for row in day.itertuples():
            rate = f"{row.rate_per_hour:.1f} ({row.lower:.1f}-{row.upper:.1f})"
            corrected = f"{row.corrected_per_hour:.1f}" if row.corrected_per_hour >= 0 else None
            effort = f"{row.effort_hours:.1f} h"
            rows.append(
                (row.site, row.sensor, row.call_type or "all", until, effort, rate, corrected, row.status)
            )
    if rows:
        say_table(
            ("site", "sensor", "type", "searched until", "that day", "calls an hour", "corrected", ""), rows
        )
    for block in (block for block in reader.newest(Detections) if block.problem):
        say(f"Sensor {block.sensor} of {block.site}: {block.problem}")
    if any(row[-1] == "unreviewed" for row in rows):
        say("An unreviewed rate may count false detections: judge a sample with `hydrowatch calls review`.")
    for site in sorted({row[0] for row in rows} - {last.site for last in latest if last.locating}):
        say(f"{site} has call rates and no density, which takes two directional sensors or four hydrophones.")
    say("")


def _sites(reader: "Reader") -> None:
    from hydrowatch.results.incidents import read_sites

    sites = {site: members for site, members in read_sites(reader).items() if len(members) > 1}
    for site, members in sites.items():
        waiting = ", ".join(member.channel for member in members if not member.compared_with)
        note = (
            waiting and f" Not compared until they have shared {SHARED_WEEKS} weeks with another: {waiting}."
        )
        say(f"Site {site} (by {members[0].source}): {', '.join(m.channel for m in members)}.{note}")
    if sites:
        say("")


def _series(reader: "Reader", channels: list["Channel"]) -> None:

    judged = reader.newest(Forecast, unless=["pending"])
    thin = {(channel.name, band) for channel in channels for band in channel.thin}
    forecasts = {(row.channel, row.band): row for row in judged}
    rows = []
    for week in reader.newest(WeeklyLevels):
        level_db = week.provisional_p10 if week.status == "provisional" else week.p10
        forecast, verdict = forecasts.get((week.channel, week.band)), "learning"
        if (week.channel, week.band) in thin or (forecast and forecast.status == "excluded"):
            verdict = "not judged"
        elif forecast and forecast.status == "scored" and forecast.u_db is not None:
            verdict = (
                f"{times.iso_date(forecast.week_ns)}: {forecast.observed_db:.2f}, expected "
                f"{forecast.expected_db:.2f} ± {2 * forecast.u_db:.2f} {forecast.alert or ''}"
            )
        level = None if level_db is None else f"{level_db:.2f}"
        rows.append((week.channel, week.band, times.iso_date(week.week_ns), level, week.status, verdict))
    if rows:
        say_table(("channel", "band", "week", "P10 dB", "", "baseline (± 2u)"), rows)
        say_not_judged(channels)
        say("")
