"""The ``clip`` command."""

from math import log10
from pathlib import Path
from typing import Annotated

import typer

from hydrowatch.cli.app import Config, Db, Inventory, app, open_results
from hydrowatch.cli.output import say
from hydrowatch.core import times
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name


@app.command()
def clip(
    channel: Annotated[str, typer.Argument(help="Such as IM.H11N1..EDH.")],
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="In UTC, such as '2024-03-12 03:12'.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.wav", help="The file to write.")],
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Default: a minute later.")] = None,
    speed: Annotated[int, typer.Option(min=1, max=100, help="Have it play this many times as fast.")] = 1,
    inventory: Inventory = None,
    db: Db = None,
    config: Config = None,
) -> None:
    """Write a channel's calibrated sound of some time to a WAV file."""
    from hydrowatch.runtime.sound.finding import read_sound
    from hydrowatch.tables.files import replacing
    from hydrowatch.waveform.sound import write_measurable

    if output.suffix.lower() != ".wav":
        raise InputError(f"{output}: the name must end in .wav")
    settings, start_ns = load(config, db=db, inventory=inventory or None), times.parse(start)
    end_ns = times.parse(end) if end else start_ns + times.MINUTE
    with open_results(settings.db) as reader:
        sound = read_sound(reader, settings, channel_name(channel), start_ns, end_ns)
    with replacing(output) as draft, draft.open("wb") as file:
        full_scale = write_measurable(sound, file, speed)
    faster = f", to play {speed} times as fast" if speed > 1 else ""
    say(f"Wrote {len(sound.samples) / sound.rate_hz:g} s at {sound.rate_hz:,} Hz to {output}{faster}.")
    if sound.uncalibrated:
        say(f"It is not calibrated ({sound.uncalibrated}). Full scale is {full_scale:,.0f} counts.")
    else:
        say(f"Full scale is {full_scale / 1e6:g} Pa, or {20 * log10(full_scale):.0f} dB re 1 µPa.")
    for note in sound.notes:
        say(f"warning: {note}", err=True)
