"""Commands for detections: call types from examples, and imports of detections and verdicts."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.app import Config, Db, Kafka, calls_app
from hydrowatch.cli.history import import_app
from hydrowatch.cli.output import counted, say, say_revised
from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings

From = Annotated[str | None, typer.Option("--from", metavar="TIME", help="The start of the period, in UTC.")]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Its end.")]


@calls_app.command()
def define(
    name: Annotated[str, typer.Argument(help="The new call type's name.")],
    sound: Annotated[Path, typer.Argument(help="A WAV or FLAC file.")],
    selections: Annotated[Path, typer.Argument(help="Raven's table of a few clear calls in that file.")],
    site: Annotated[str, typer.Option(help="The site that the settings are for.")] = "SITE",
    track: Annotated[int, typer.Option(min=1, help="Which of the file's tracks.")] = 1,
) -> None:
    """Print the settings of a call type that is drawn from marked examples."""
    import json

    from hydrowatch.whales.detector.examples import define as draw

    settings, scores = draw(name, sound, selections, track)
    for line, score in scores.items():
        say(f"# The example on line {line} " + (f"scores {score:.2f}." if score >= 0 else "is not found."))
    contours = settings.pop("contours")
    say(f"[[detector.sites.{json.dumps(site, ensure_ascii=False)}.types]]")
    for key, value in settings.items():
        say(f"{key} = {json.dumps(value)}")
    say("contours = [")
    for contour in contours:
        say(f"  {{ seconds = {contour['seconds']}, hz = {list(contour['hz'])} }},")
    say("]")


@import_app.command("detections")
def import_detections(
    files: Annotated[list[Path], typer.Argument(help="Raven's tables, or plain ones with a time.")],
    channel: Annotated[str, typer.Option("--as", metavar="CHANNEL", help="The hydrophone that they are of.")],
    first: From = None,
    last: To = None,
    searched: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of start,end, if the search had gaps.")
    ] = None,
    call_type: Annotated[
        list[str] | None,
        typer.Option(
            help="A type that was searched for; others are left out. Repeatable. Default: the tables'."
        ),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the sound began, for a Raven table in seconds.")
    ] = None,
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Import another detector's calls, with the time that it searched."""
    from hydrowatch.core.config import load
    from hydrowatch.runtime.facts import deliver_import
    from hydrowatch.whales.review.files import DetectionImport, read_searched

    if (channel := channel_name(channel)).count(".") != 3 or "/" in channel or len(channel) > 100:
        raise InputError(f"write the channel {channel!r} as NET.STA.LOC.CHA")
    if searched and not (first or last):
        spans = read_searched(searched)
    elif first and last and not searched:
        spans = [(times.parse(first), times.parse(last))]
    else:
        raise InputError(
            "say what time was searched, with calls or without: either --from and --to, or --searched"
        )
    settings = load(config, db=db, kafka_servers=kafka)
    found = DetectionImport(files, spans, call_type or [], times.parse(start) if start else None)
    places = _sensors(settings, channel)
    rows = (row for site, sensor in places for row in found.blocks(site, sensor, channel))
    route = deliver_import(settings, "detections", files, rows, as_last_judged=True).route
    if found.left_out:
        say(f"Left out {counted(found.left_out, 'row')} of another type, or that repeat a call.")
    calls = f"{counted(len(found.calls), 'call')} ({', '.join(found.call_types)})"
    where = ", ".join(f"sensor {sensor} of {site}" for site, sensor in places)
    say_revised(f"Imported {calls} in {times.duration(found.searched_ns)} for {where}.", route)


def _sensors(settings: "Settings", channel: str) -> list[tuple[str, str]]:
    """Return the sites and sensors that have the channel in the settings, or else in the database."""
    from hydrowatch.core.messages.detections import CallCount
    from hydrowatch.results.reader import Reader

    found = {sensor.partition("/")[::2] for sensor in settings.detector.channels.get(channel, [])}
    if not (found or settings.kafka.servers):
        with Reader.open(settings.db, create=True) as reader:
            found = {(row.site, row.sensor) for row in reader.newest(CallCount) if row.channel == channel}
    return sorted(found) or [(channel, channel.split(".")[1] or "A")]


@import_app.command("verdicts")
def import_verdicts(
    file: Annotated[Path, typer.Argument(help="A table of id,verdict, or Raven's with Id and Verdict.")],
    sample: Annotated[
        bool, typer.Option("--sample/--picked", help="Only a random sample corrects the calls not judged.")
    ] = False,
    first: From = None,
    last: To = None,
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Import verdicts on detections. --from and --to give the period that a sample was drawn from."""
    from hydrowatch.core.config import load
    from hydrowatch.results.detections import unmatched
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.facts import deliver_import
    from hydrowatch.whales.review.files import as_sample, read_verdicts

    settings, verdicts = load(config, db=db, kafka_servers=kafka), read_verdicts(file)
    counts = Counter(verdict.verdict for verdict in verdicts)
    if not settings.kafka.servers:
        with Reader.open(settings.db) as reader:
            if (lost := unmatched(reader, verdicts)) == len(verdicts):
                raise InputError(f"{file} names no detection of {reader.database.name}")
        if lost:
            say(f"warning: {lost:,} verdicts fit no detection, and count if a replay finds it.", err=True)
    kind = "picked calls. If they were drawn at random, add --sample, and they correct the other calls too"
    if sample:
        period = (times.parse(text) if text else None for text in (first, last))
        verdicts, kind = as_sample(verdicts, *period), "a random sample"
    route = deliver_import(settings, "verdicts", [file], verdicts, as_last_judged=True).route
    say_revised(f"Imported {counts['true']:,} true and {counts['false']:,} false, as {kind}.", route)
