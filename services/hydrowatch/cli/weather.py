"""``import weather``: the wind that the baseline allows for."""

from pathlib import Path
from typing import Annotated

import typer

from hydrowatch.cli.app import Config, Db, Kafka, open_results
from hydrowatch.cli.channels import channels_named
from hydrowatch.cli.history import import_app
from hydrowatch.cli.output import counted, say
from hydrowatch.core.config import Settings, load
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import iso_date


@import_app.command("weather")
def import_weather(
    files: Annotated[
        list[Path],
        typer.Argument(help="Tables with time and wind_m_s, NDBC buoy files, or folders.", readable=False),
    ],
    name: Annotated[
        str, typer.Option("--as", metavar="CHANNEL|SITE", help="A site stands for its present hydrophones.")
    ],
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Import wind speeds, so that a calm or stormy spell is not taken for a change."""
    from hydrowatch.core.storage import find
    from hydrowatch.runtime.facts import deliver_import
    from hydrowatch.sources.weather import read_wind, wind_messages

    settings, paths = load(config, db=db, kafka_servers=kafka), [Path(file.label) for file in find(files)]
    notes: list[str] = []
    if not (speeds := [read_wind(path, notes) for path in paths]):
        raise InputError("there is no file to import")
    channels = _channels(settings, channel_name(name), notes)
    for note in notes:
        say(f"note: {note}", err=True)
    weeks = list(wind_messages(channels[0], speeds))
    rows = (week.renamed(channel) for channel in channels for week in weeks)
    route = deliver_import(settings, "weather", paths, rows, as_last_judged=True).route
    say(
        f"Wind in {counted(len(weeks), 'week')} from {iso_date(weeks[0].week_ns)} to "
        f"{iso_date(weeks[-1].week_ns)} {route}, for {', '.join(channels)}."
    )


def _channels(settings: Settings, name: str, notes: list[str]) -> list[str]:
    """Return the hydrophones of the site of that name, or else the one channel."""
    if not settings.kafka.servers or "://" in settings.db or Path(settings.db).exists():
        with open_results(settings.db, create=not settings.kafka.servers) as reader:
            if found := channels_named(reader, name):
                return found
    if name in settings.sites.groups or "*" in name or "?" in name:
        raise InputError(
            f"no hydrophone of {name} is stored yet: bring its levels in first, or name a channel"
        )
    notes.append(f"No channel or site {name} is stored yet. The wind is kept for a channel of that name.")
    return [name]
