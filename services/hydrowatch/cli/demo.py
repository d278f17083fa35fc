"""``demo``: a simulated observatory through the whole pipeline."""

import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.app import Config, Db, Kafka, app
from hydrowatch.cli.output import progress_bar, say
from hydrowatch.core import times
from hydrowatch.core.errors import InputError

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings

_OWN_DB = "hydrowatch-demo.db"
_CALL_WEEKS = 6
_BLOCKS_PER_PACKET = 36


@app.command()
def demo(
    db: Db = None,
    serve: Annotated[bool, typer.Option("--serve", help="End by serving the page.")] = False,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Simulate a station whose noise drops, and see the alert. With --kafka, feed it live."""
    from tempfile import TemporaryDirectory

    from hydrowatch.core.config import Settings, load

    settings = load(config, db=db, kafka_servers=kafka)
    if settings.kafka.servers:
        _feed_bus(settings)
        return
    if not db and settings.db == Settings().db:  # simulated data stays out of the real default
        db = _OWN_DB
        for ending in ("", "-wal", "-shm"):
            Path(_OWN_DB + ending).unlink(missing_ok=True)
    with TemporaryDirectory() as folder:
        files = {"inventory": [f"{folder}/station.xml"], "calls_sensors": f"{folder}/sensors.csv"}
        settings = load(config, db=db, **files)
        _run_embedded(settings)
    if serve:
        from hydrowatch.web.server import serve_page

        serve_page(settings)


def _run_embedded(settings: "Settings") -> None:
    from hydrowatch.core.messages.alerts import Alert
    from hydrowatch.core.messages.stream import Packet
    from hydrowatch.core.service import Context
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.embedded.pipeline import open_pipeline
    from hydrowatch.simulate import calls, observatory, station

    now_ns = time.time_ns()
    site = observatory.Observatory(now_ns)
    start_ns, end_ns = site.drop_ns - times.WEEK, now_ns - 10 * times.MINUTE
    station.inventory([station.channel_epoch(observatory.CHANNEL)], Path(settings.inventory[0]))
    localized = calls.demo_calls(Path(settings.calls.sensors or ""), _first_call_ns(now_ns), now_ns)
    with open_pipeline(Context(settings)) as pipeline:
        say(f"Importing 8 years of simulated weekly levels of {observatory.CHANNEL}.")
        pipeline.push(site.history(start_ns))
        say(
            f"Replaying its simulated miniSEED from {times.iso_date(start_ns)} on. "
            f"From {times.iso_date(site.drop_ns)} it is {observatory.DROP_DB:g} dB quieter above 10 Hz."
        )
        blocks = site.recordings(start_ns, end_ns)
        with progress_bar("Replaying", (end_ns - start_ns) // (10 * times.MINUTE)) as advance:
            while batch := list(islice(blocks, _BLOCKS_PER_PACKET)):
                pipeline.push([Packet(channel=observatory.CHANNEL, data=b"".join(batch))])
                advance(len(batch))
        say(f"Estimating density from {len(localized):,} simulated calls.")
        pipeline.push(localized)
        pipeline.finish()
        pipeline.commit()
        for alert in Reader(pipeline.database).read(Alert, cleared_ns=None):
            say(f"Alert {alert.id}: {alert.summary}")
        say(f"Look at the results with `hydrowatch page --db {pipeline.database.name}`.")


def _feed_bus(settings: "Settings") -> None:
    """Publish history up to this week, the last hour's recordings, and then each minute when it is due."""
    from hydrowatch.core.messages.stream import Packet
    from hydrowatch.runtime.deliver import deliver
    from hydrowatch.simulate import calls, observatory, station
    from hydrowatch.waveform import records

    folder = Path(settings.inventory[0]) if settings.inventory else None
    if not folder or not folder.is_dir():
        raise InputError(
            "set HYDROWATCH_INVENTORY to a folder that the services read, for the demo's StationXML"
        )
    now_ns = time.time_ns()
    site = observatory.Observatory(now_ns)
    station.inventory([station.channel_epoch(observatory.CHANNEL)], folder / "simulated-station.xml")
    deliver(settings, site.history(times.week_start(now_ns)))
    sensors = Path(settings.calls.sensors or "")
    if sensors.parent == folder and (
        not sensors.exists() or calls.DEMO_SITE.encode() in sensors.read_bytes()
    ):
        deliver(
            settings, calls.demo_calls(sensors, _first_call_ns(now_ns), now_ns)
        )  # never over a real table
    say(f"Feeding the simulated {observatory.CHANNEL} in real time. Stop with Ctrl-C.")
    for block in site.recordings(now_ns - times.HOUR, times.LATEST):
        table = records.scan(block)
        for minute in range(10):
            rows = table[table["start_ns"] // times.MINUTE % 10 == minute]
            time.sleep(max(0, int(rows["end_ns"][-1]) - time.time_ns()) / times.SECOND)
            deliver(settings, [Packet(channel=observatory.CHANNEL, data=records.gather(block, rows))])


def _first_call_ns(now_ns: int) -> int:
    return times.week_start(now_ns) - _CALL_WEEKS * times.WEEK
