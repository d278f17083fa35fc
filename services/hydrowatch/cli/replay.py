"""``replay`` and ``import weekly``: getting archives and history in."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.app import Config, Db, Inventory, Kafka, app
from hydrowatch.cli.output import counted, progress_bar, say, say_table
from hydrowatch.core.errors import InputError

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings
    from hydrowatch.runtime.archive.replay import Tally

import_app = typer.Typer(no_args_is_help=True, help="Bring in results that were computed elsewhere.")
app.add_typer(import_app, name="import")


@app.command()
def replay(
    paths: Annotated[
        list[Path], typer.Argument(help="miniSEED files, folders or an SDS archive.", readable=False)
    ],
    inventory: Inventory = None,
    db: Db = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Cores to use.")] = 1,
    kafka: Kafka = None,
    speed: Annotated[
        float | None, typer.Option(help="With --kafka: times real time. Default: flat out.")
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(help="With --kafka: the topics' prefix, for a backtest.")
    ] = None,
    backfill: Annotated[
        bool, typer.Option("--backfill", help="With --kafka: add to a live feed's results.")
    ] = False,
    config: Config = None,
) -> None:
    """Run recordings through the pipeline. Safe to interrupt and to repeat."""
    from hydrowatch.core.config import load

    settings = load(config, db=db, inventory=inventory, kafka_servers=kafka, kafka_prefix=prefix)
    if kafka or (settings.kafka.servers and not db):
        _onto_bus(settings, paths, speed, backfill)
    elif speed is not None or prefix or backfill:
        raise InputError("--speed, --prefix and --backfill go with --kafka")
    elif not settings.inventory:
        raise InputError(
            "levels need instrument responses: name a StationXML, RESP or dataless file with --inventory"
        )
    else:
        replay_files(settings, paths, jobs)


def replay_files(settings: "Settings", paths: list[Path], jobs: int) -> None:
    from hydrowatch.runtime.archive.replay import replay
    from hydrowatch.sources.files import survey

    started_s, files = time.monotonic(), survey(paths)
    with progress_bar("Replaying", sum(file.stat().st_size for file in files if file.is_file())) as advance:
        tally = replay(settings, files, jobs, advance)
    for problem in [*tally.problems, *tally.missing_days()]:
        say(f"warning: {problem}", err=True)
    if not tally.records:
        raise InputError(f"no miniSEED record was found in {', '.join(map(str, paths[:5]))}")
    records, took_s = counted(tally.records.total(), "record"), time.monotonic() - started_s
    say(f"Read {records} from {counted(len(files), 'file')} in {took_s:.1f} s.")
    _summarize(tally)


def _summarize(tally: "Tally") -> None:
    from hydrowatch.core.messages.levels import USABLE

    skipped = [channel for channel, health in tally.health.items() if health.skipped]
    minutes, rows = tally.minutes(), []
    for channel, health in sorted(tally.health.items()):
        if not health.skipped:
            qualities = minutes.get(channel, Counter())
            notes = [f"{count:,} {quality}" for quality, count in qualities.items() if quality != "ok"]
            rows.append(
                (
                    channel,
                    f"{health.rate_hz or 0:g}",
                    f"{sum(qualities[q] for q in USABLE):,}",
                    ", ".join(notes),
                )
            )
    if rows:
        say_table(("channel", "Hz", "usable minutes", "notes"), rows)
    left_out = Counter(
        (", ".join(health.bands_left_out), reason)
        for health in tally.health.values()
        for reason in set(health.bands_left_out.values())
    )
    for (bands, reason), count in left_out.items():
        say(f"Bands {bands} are left out on {counted(count, 'channel')}: {reason}.")
    if skipped:
        records = counted(sum(tally.records[channel] for channel in skipped), "record")
        say(f"Levels skipped {counted(len(skipped), 'channel')} ({records}): not hydrophones, or too slow.")
    for alert in tally.alerts.values():
        if alert.status != "withdrawn":
            say(f"Alert {alert.id} ({alert.status}): {alert.summary}")


def _onto_bus(settings: "Settings", paths: list[Path], speed: float | None, backfill: bool) -> None:
    from hydrowatch.runtime.kafka.replay import replay_to_bus

    if speed is not None and not speed > 0:
        raise InputError("--speed must be above 0")
    sent = replay_to_bus(settings, paths, speed, backfill=backfill)
    for problem in sent.problems:
        say(f"warning: {problem}", err=True)
    if not sent.records:
        raise InputError(f"no miniSEED record was found in {', '.join(map(str, paths[:5]))}")
    say(f"Published {counted(sent.records, 'record')} to {settings.kafka.prefix}seed.packets.")


@import_app.command("weekly")
def import_weekly(
    file: Annotated[Path, typer.Argument(help="A table with channel, band, week and p10.", readable=False)],
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Import weekly history, so that the baseline need not wait years for it."""
    from hydrowatch.core.config import load
    from hydrowatch.core.messages.alerts import Alert
    from hydrowatch.runtime.deliver import deliver
    from hydrowatch.tables.weekly import read_weekly

    settings = load(config, db=db, kafka_servers=kafka)
    weeks = read_weekly(file)
    delivery = deliver(settings, weeks)
    series = len({(week.channel, week.band) for week in weeks})
    say(f"{counted(len(weeks), 'week')} of {series:,} series {delivery.route}.")
    alerts = {result.id: result for result in delivery.results if isinstance(result, Alert)}
    if count := sum(alert.status != "withdrawn" for alert in alerts.values()):
        say(f"This history holds {counted(count, 'alert')}: see `hydrowatch alerts`.")
