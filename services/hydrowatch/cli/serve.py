"""``run`` and ``serve``: the live pipeline, in one process or on Kafka."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from hydrowatch.cli import audio
from hydrowatch.cli.app import Config, Db, Inventory, Kafka, app
from hydrowatch.cli.notify import NO_ADDRESS, Notify, NotifyInstrument, NotifyOcean, address_options
from hydrowatch.core.errors import InputError

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings

SeedLink = Annotated[
    list[str] | None, typer.Option("--seedlink", metavar="HOST:PORT", help="A SeedLink server. Repeatable.")
]
Streams = Annotated[
    list[str] | None,
    typer.Option(
        "--stream",
        metavar="NET_STA[:CHA]",
        help="What to ask SeedLink for, such as 'IM_H11*:EDH'. Repeatable. Default: everything.",
    ),
]
Watch = Annotated[
    list[str] | None,
    typer.Option(
        "--watch", metavar="DIR", help="A folder in which miniSEED, WAV or FLAC files appear. Repeatable."
    ),
]
Port = Annotated[int | None, typer.Option("--port", help="For probes, metrics and the page. 0: any.")]
Prefix = Annotated[str | None, typer.Option("--prefix", help="Of the topics. Default: 'hydrowatch.'.")]


@app.command()
def run(
    seedlink: SeedLink = None,
    stream: Streams = None,
    watch: Watch = None,
    inventory: Inventory = None,
    db: Db = None,
    port: Port = None,
    notify: Notify = None,
    notify_ocean: NotifyOcean = None,
    notify_instrument: NotifyInstrument = None,
    as_channel: audio.As = None,
    sensitivity: audio.Sensitivity = None,
    full_scale: audio.FullScale = None,
    recorders: audio.Recorders = None,
    track: audio.Track = None,
    time_pattern: audio.TimePattern = None,
    clock_offset: audio.ClockOffset = None,
    skip: audio.Skip = None,
    config: Config = None,
) -> None:
    """Run every service in one process, live, from SeedLink or a watched folder."""
    recorder = audio.audio_options(
        as_channel, sensitivity, full_scale, recorders, track, time_pattern, clock_offset, skip
    )
    options = {"db": db, "http_port": port, **address_options(notify, notify_ocean, notify_instrument)}
    settings = _settings(config, seedlink, stream, watch, inventory, **options, **recorder)

    from hydrowatch.runtime.embedded import live
    from hydrowatch.runtime.intake import sources
    from hydrowatch.web.server import monitored

    chosen = sources(settings)
    with monitored("run", settings, results=True) as probe, ExitStack() as stack:
        if settings.notify.wanted:
            from hydrowatch.runtime.notifier.service import notifying

            stack.enter_context(notifying(settings, probe, probe.url, own_pipeline=True))
        live.run(settings, chosen, probe)


@app.command()
def serve(
    service: Annotated[
        str,
        typer.Argument(
            help="ingest, levels, percentiles, forecaster, router, detector, locator, calls, recorder "
            "or notifier."
        ),
    ],
    kafka: Kafka = None,
    prefix: Prefix = None,
    seedlink: SeedLink = None,
    stream: Streams = None,
    watch: Watch = None,
    inventory: Inventory = None,
    db: Db = None,
    port: Port = None,
    notify: Notify = None,
    notify_ocean: NotifyOcean = None,
    notify_instrument: NotifyInstrument = None,
    as_channel: audio.As = None,
    sensitivity: audio.Sensitivity = None,
    full_scale: audio.FullScale = None,
    recorders: audio.Recorders = None,
    track: audio.Track = None,
    time_pattern: audio.TimePattern = None,
    clock_offset: audio.ClockOffset = None,
    skip: audio.Skip = None,
    config: Config = None,
) -> None:
    """Run one service on Kafka. Start it again, anywhere, to share its work."""
    options = {"kafka_servers": kafka, "kafka_prefix": prefix, "http_port": port}
    recorder = audio.audio_options(
        as_channel, sensitivity, full_scale, recorders, track, time_pattern, clock_offset, skip
    )
    addresses = address_options(notify, notify_ocean, notify_instrument)
    settings = _settings(config, seedlink, stream, watch, inventory, **options, **recorder, **addresses)
    # Here --db says where the recorder writes, and is no choice against Kafka.
    settings = replace(settings, db=db or settings.db)

    if service == "notifier":
        return _serve_notifier(settings)

    from hydrowatch.runtime.kafka import serve as bus
    from hydrowatch.web.server import monitored

    if service not in bus.NAMES:
        raise InputError(f"there is no service {service!r}: choose from {', '.join(bus.NAMES)}, notifier")
    with monitored(service, settings, results=service == bus.RECORDER) as probe:
        bus.serve(service, settings, probe)


def _serve_notifier(settings: "Settings") -> None:
    """It reads the database and needs no Kafka, so it can also keep watch on ``run`` from outside."""
    from hydrowatch.runtime.notifier import service
    from hydrowatch.web.server import PAGE_PORT, PORTS, monitored

    if not settings.notify.wanted:
        raise InputError(NO_ADDRESS)
    page_port = PORTS["recorder"] if settings.kafka.servers else PAGE_PORT
    with monitored("notifier", settings) as probe:
        service.serve(settings, probe, f"http://127.0.0.1:{page_port}")


def _settings(
    config: Path | None,
    seedlink: list[str] | None,
    streams: list[str] | None,
    watch: list[str] | None,
    inventory: list[str] | None,
    **options: object,
) -> "Settings":
    from hydrowatch.core.config import load

    lists = {"ingest_seedlink": seedlink, "ingest_streams": streams, "ingest_watch": watch}
    return load(config, inventory=inventory or None, **{k: v or None for k, v in lists.items()}, **options)
