"""``status``: each channel and series at a glance."""

from typing import TYPE_CHECKING

from hydrowatch.cli.app import Config, Db, app
from hydrowatch.cli.output import counted, say, say_table
from hydrowatch.core import times

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

_TROUBLES = ("gaps", "overlaps", "damaged", "stray", "flat", "clipped", "calibration", "timing", "expired")


@app.command()
def status(db: Db = None, config: Config = None) -> None:
    """Show stream health, the latest week of each series, and open alerts."""
    from hydrowatch.core.config import load
    from hydrowatch.core.messages.alerts import Alert
    from hydrowatch.core.messages.stream import DeadLetter
    from hydrowatch.results.reader import Reader

    with Reader.open(load(config, db=db).db) as reader:
        _channels(reader)
        _series(reader)
        alerts = reader.read(Alert, cleared_ns=None)
        say(f"{counted(len(alerts), 'open alert')}{':' if alerts else '.'}")
        for alert in alerts:
            say(f"  {alert.id}  {alert.summary}")
        if letters := reader.count(DeadLetter):
            say(f"{counted(letters, 'dead letter')}: see `hydrowatch export dead-letters`.")


def _channels(reader: "Reader") -> None:
    from hydrowatch.core.messages.stream import StreamHealth

    channels = reader.read(StreamHealth)
    if hydrophones := [health for health in channels if not health.skipped]:
        rows = [
            (
                health.channel,
                health.data_end_ns and times.iso(health.data_end_ns),
                None if health.latency_s is None else f"{health.latency_s:.0f} s",
                health.quality,
                f"{health.counts.get('minutes', 0):,}",
                ", ".join(f"{health.counts[name]:,} {name}" for name in _TROUBLES if name in health.counts)
                or None,
            )
            for health in hydrophones
        ]
        say_table(("channel", "data until", "latency", "last minute", "minutes", "seen"), rows)
    for health in channels:
        if health.problem:
            say(f"{health.channel} gets no levels: {health.problem}")
        if bands := health.bands_left_out:
            say(f"{health.channel} leaves out {', '.join(bands)}: {next(iter(bands.values()))}")
    if skipped := len(channels) - len(hydrophones):
        say(f"{counted(skipped, 'other channel')} skipped.")
    if channels:
        say("")


def _series(reader: "Reader") -> None:
    from hydrowatch.core.messages.baselines import Forecast
    from hydrowatch.core.messages.levels import WeeklyLevels

    judged = reader.newest(Forecast, unless=["pending"])
    forecasts = {(row.channel, row.band): row for row in judged}
    rows = []
    for week in reader.newest(WeeklyLevels):
        level_db = week.provisional_p10 if week.status == "provisional" else week.p10
        forecast, verdict = forecasts.get((week.channel, week.band)), "learning"
        if forecast and forecast.status == "scored" and forecast.u_db is not None:
            verdict = (
                f"{times.iso_date(forecast.week_ns)}: {forecast.observed_db:.2f}, expected "
                f"{forecast.expected_db:.2f} ± {2 * forecast.u_db:.2f} {forecast.alert or ''}"
            )
        level = None if level_db is None else f"{level_db:.2f}"
        rows.append((week.channel, week.band, times.iso_date(week.week_ns), level, week.status, verdict))
    if rows:
        say_table(("channel", "band", "week", "P10 dB", "", "baseline (± 2u)"), rows)
        say("")
