"""``demo``: a simulated observatory through the whole pipeline."""

import shutil
import time
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from hydrowatch.cli.app import Config, Db, Kafka, app
from hydrowatch.cli.output import progress_bar, say
from hydrowatch.core import times
from hydrowatch.core.config import Settings, load
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context

_OWN_DB = "hydrowatch-demo.db"
_CALL_WEEKS = 6


@app.command()
def demo(
    db: Db = None,
    serve: Annotated[bool, typer.Option("--serve", help="End by serving the page.")] = False,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Simulate a triplet whose ocean falls quieter and whose hydrophone fails. --kafka feeds it live."""
    from tempfile import TemporaryDirectory

    settings = load(config, db=db, kafka_servers=kafka)
    if settings.kafka.servers:
        _feed_bus(settings)
        return
    if not db and settings.db == Settings().db:  # simulated data stays out of the real default
        db = _OWN_DB
        for ending in ("", "-wal", "-shm"):
            Path(_OWN_DB + ending).unlink(missing_ok=True)
        shutil.rmtree(f"{_OWN_DB}-sound", ignore_errors=True)
    with TemporaryDirectory() as folder:
        files = {"inventory": [f"{folder}/station.xml"], "calls_sensors": f"{folder}/sensors.csv"}
        settings = load(config, db=db, **files)
        _run_embedded(settings)
    if serve:
        from hydrowatch.web.server import serve_page

        serve_page(settings)


def _run_embedded(settings: Settings) -> None:
    from hydrowatch.noise.levels.job import measure_stretch
    from hydrowatch.results.incidents import read_incidents
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.embedded.pipeline import open_pipeline
    from hydrowatch.runtime.sound.kept import KeptSound
    from hydrowatch.simulate import calls, observatory, station, triplet
    from hydrowatch.waveform.responses import responses_of

    now_ns, context = time.time_ns(), Context(settings)
    site = triplet.Triplet(now_ns)
    start_ns, last_hour_ns = site.failure_ns - 2 * times.WEEK, (now_ns // times.HOUR - 1) * times.HOUR
    survey_ns = last_hour_ns + 20 * times.MINUTE
    station.inventory(map(station.channel_epoch, triplet.CHANNELS), Path(settings.inventory[0]))
    localized = calls.demo_calls(Path(settings.calls.sensors or ""), _first_call_ns(now_ns), now_ns)

    def measure(block: bytes) -> list[MinuteLevels]:
        packets = [Packet(channel=observatory.CHANNEL, data=block)]
        stretch = measure_stretch(
            observatory.CHANNEL, packets, responses_of(context), settings.levels, now_ns
        )
        return [minute.result for minute in stretch.minutes]

    with open_pipeline(context) as pipeline:
        sound = KeptSound(replace(settings, inventory=()), pipeline.database)
        say(f"Importing {triplet.HISTORY_YEARS} years of simulated weekly levels of three hydrophones.")
        pipeline.push(site.history(start_ns))
        say(
            f"Simulating their minutes from {times.iso_date(start_ns)} on. "
            f"{triplet.FAILING} loses {triplet.LOSS_DB:g} dB on {times.iso_date(site.failure_ns)}, and from "
            f"{times.iso_date(site.ocean.drop_ns)} the ocean is {observatory.DROP_DB:g} dB quieter "
            f"above 10 Hz. An airgun survey begins at {times.iso(survey_ns)}."
        )
        with progress_bar("Simulating", 3 * (last_hour_ns - start_ns) // times.MINUTE) as advance:
            for minutes in site.minutes(start_ns, last_hour_ns, measure):
                pipeline.push(minutes)
                pipeline.flush()
                advance(len(minutes))
        for channel in triplet.CHANNELS:
            blocks = site.recordings(channel, last_hour_ns, now_ns - 10 * times.MINUTE, survey_ns)
            packet = Packet(channel=channel, data=b"".join(blocks), replayed=True)
            pipeline.push([packet])
            sound.write(channel, packet.data)
        shutil.copy(settings.inventory[0], sound.folder)  # the simulated one is about to be deleted
        say(f"Estimating density from {len(localized):,} simulated calls.")
        pipeline.push(localized)
        pipeline.finish()
        pipeline.commit()
        for incident in read_incidents(Reader(pipeline.database), cleared_ns=None):
            say(f"Incident {incident.id}: {incident.summary}")
        say(f"Look at the results with `hydrowatch page --db {pipeline.database.name}`.")


def _feed_bus(settings: Settings) -> None:
    """Publish history up to this week, the last hour's recordings, and then each minute when it is due."""
    from hydrowatch.runtime.deliver import deliver
    from hydrowatch.simulate import calls, station, triplet
    from hydrowatch.waveform import records

    folder = Path(settings.inventory[0]) if settings.inventory else None
    if not folder or not folder.is_dir():
        raise InputError(
            "set HYDROWATCH_INVENTORY to a folder that the services read, for the demo's StationXML"
        )
    now_ns = time.time_ns()
    site = triplet.Triplet(now_ns)
    station.inventory(map(station.channel_epoch, triplet.CHANNELS), folder / "simulated-station.xml")
    deliver(settings, site.history(times.week_start(now_ns)))
    sensors = Path(settings.calls.sensors or "")
    if sensors.parent == folder and (
        not sensors.exists() or calls.DEMO_SITE.encode() in sensors.read_bytes()
    ):
        deliver(
            settings, calls.demo_calls(sensors, _first_call_ns(now_ns), now_ns)
        )  # never over a real table
    say(f"Feeding the simulated {', '.join(triplet.CHANNELS)} in real time. Stop with Ctrl-C.")
    feeds = [site.recordings(channel, now_ns - times.HOUR, times.LATEST) for channel in triplet.CHANNELS]
    for blocks in zip(*feeds, strict=True):
        for minute in range(10):
            packets = []
            for channel, block in zip(triplet.CHANNELS, blocks, strict=True):
                table = records.scan(block)
                rows = table[table["start_ns"] // times.MINUTE % 10 == minute]
                time.sleep(max(0, int(rows["end_ns"][-1]) - time.time_ns()) / times.SECOND)
                packets.append(Packet(channel=channel, data=records.gather(block, rows)))
            deliver(settings, packets)


def _first_call_ns(now_ns: int) -> int:
    return times.week_start(now_ns) - _CALL_WEEKS * times.WEEK
