"""``run`` and ``serve``: the live pipeline, in one process or on Kafka."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from hydrowatch.cli import audio
from hydrowatch.cli.app import Config, Db, Inventory, Kafka, app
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
    settings = _settings(config, seedlink, stream, watch, inventory, db=db, http_port=port, **recorder)

    from hydrowatch.runtime.embedded import live
    from hydrowatch.sources.configured import sources
    from hydrowatch.web.server import monitored

    chosen = sources(settings)
    with monitored("run", settings, results=True) as probe:
        live.run(settings, chosen, probe)


@app.command()
def serve(
    service: Annotated[
        str,
        typer.Argument(
            help="ingest, levels, percentiles, forecaster, router, detector, locator, calls or recorder."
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
    settings = _settings(config, seedlink, stream, watch, inventory, **options, **recorder)
    # Here --db says where the recorder writes, and is no choice against Kafka.
    settings = replace(settings, db=db or settings.db)

    from hydrowatch.runtime.kafka import serve as bus
    from hydrowatch.web.server import monitored

    if service not in bus.NAMES:
        raise InputError(f"there is no service {service!r}: choose from {', '.join(bus.NAMES)}")
    with monitored(service, settings, results=service == bus.RECORDER) as probe:
        bus.serve(service, settings, probe)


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
