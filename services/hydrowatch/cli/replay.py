"""``replay``: getting archives of recordings in."""

import re
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli import audio
from hydrowatch.cli.app import Config, Db, Inventory, Kafka, app
from hydrowatch.cli.channels import refuse_other_spellings
from hydrowatch.cli.output import counted, progress_bar, say, say_table
from hydrowatch.cli.unjudged import say_not_judged
from hydrowatch.core import times
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.core.stamps import is_audio

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings
    from hydrowatch.core.messages.incidents import Position
    from hydrowatch.core.service import Context
    from hydrowatch.core.storage import File
    from hydrowatch.runtime.archive.data_centre import Piece
    from hydrowatch.runtime.archive.tally import Tally

_WORTH_SHARING_BYTES = 2**24
"""Less than this is measured sooner than workers are started."""
_NO_INVENTORY = "levels need instrument responses: name a StationXML, RESP or dataless file with --inventory"
_MINISEED = re.compile(r"\.(m(ini)?seed\d?|msd?|seed|\d{4}\.\d{3})(\.\w+)?$", re.IGNORECASE)
"""The usual endings of miniSEED files, an SDS archive's among them."""


@app.command()
def replay(
    paths: Annotated[
        list[str] | None,
        typer.Argument(help="miniSEED, WAV or FLAC files, folders, an SDS archive, or s3:// and gs:// URLs."),
    ] = None,
    inventory: Inventory = None,
    db: Db = None,
    fdsn: Annotated[str | None, typer.Option(metavar="URL", help="Fetch from this FDSN data centre.")] = None,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="With --fdsn: such as 'IM.H11*'. Repeatable.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="With --fdsn: from this UTC time on.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="With --fdsn: up to this time. Default: now.")
    ] = None,
    anonymous: Annotated[bool, typer.Option("--anonymous", help="Read buckets without credentials.")] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="Processes. Default: one a core."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Also read what earlier replays have done.")] = False,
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
    """Run recordings through the pipeline. It can be interrupted, and a repeat reads only what is new."""
    from hydrowatch.core.config import load
    from hydrowatch.core.service import Context

    settings = load(
        config,
        db=db,
        inventory=inventory,
        kafka_servers=kafka,
        kafka_prefix=prefix,
        archive_anonymous=anonymous or None,
        **audio.audio_options(
            as_channel, sensitivity, full_scale, recorders, track, time_pattern, clock_offset, skip
        ),
    )
    if recorders and not paths and not fdsn:
        from hydrowatch.sources.audio.recorders import places

        paths = places(settings.audio)
    if bool(paths) == bool(fdsn):
        raise InputError("name either the recordings, or a data centre with --fdsn")
    if not fdsn and (channel or start or end):
        raise InputError("--channel, --from and --to go with --fdsn")
    if settings.kafka.servers and scheduler:
        raise InputError("--scheduler needs a database with services of its own: name one with --db")
    if not settings.kafka.servers and (speed is not None or prefix or backfill):
        raise InputError("--speed, --prefix and --backfill go with --kafka")
    if speed is not None and not speed > 0:
        raise InputError("--speed must be above 0: 1 is real time, 60 a minute each second")

    from hydrowatch.core.processes import default_count
    from hydrowatch.runtime.archive.replay import replay as run

    started_s, context = time.monotonic(), Context(settings)
    files = _files(settings, paths) if paths else []
    jobs = jobs or (default_count() if sum(file.size for file in files) > _WORTH_SHARING_BYTES else 1)
    pieces = _pieces(context, fdsn, channel, start, end) if fdsn else []
    if settings.kafka.servers:
        tally = _onto_bus(context, files, pieces, jobs, speed, backfill)
    else:
        bar = partial(progress_bar, "Replaying")
        tally = run(
            context, files, pieces, processes=jobs, scheduler=scheduler, again=again, progress_bar=bar
        )
        _report(tally, settings, "piece" if fdsn else "file", time.monotonic() - started_s)
    _raise_faults(tally, files, [fdsn] if fdsn else paths or [])


def _files(settings: "Settings", paths: list[str]) -> list["File"]:
    """Return the files that can be measured. Audio needs a recorder, and miniSEED an inventory."""
    from hydrowatch.core.storage import find

    files = find(paths, settings.archive.anonymous)
    sounds = [file for file in files if is_audio(file.name)]
    others = [file for file in files if not is_audio(file.name)]
    if not settings.inventory:
        seed = [file for file in others if _MINISEED.search(file.name)]
        if settings.kafka.servers:  # the services have the inventory
            others = seed if sounds else others
        elif not sounds:
            raise InputError(
                f"no WAV or FLAC file was found in {', '.join(paths[:5])}"
                if settings.audio.given
                else _NO_INVENTORY
            )
        else:
            others = []
            if seed and settings.audio.given:
                say(
                    f"warning: {seed[0]} is left out, as is any other miniSEED: that needs --inventory",
                    err=True,
                )
    if sounds and not settings.audio.given:
        unnamed = (
            f"{sounds[0]} is audio: name its recorder with --as CHANNEL --sensitivity DB, or --recorders"
        )
        if not others:
            raise InputError(unnamed)
        say(f"warning: {unnamed}", err=True)
        return others
    if sounds and not settings.kafka.servers:
        from hydrowatch.results.reader import Reader
        from hydrowatch.sources.audio.recorders import recorders_of

        channels = [recorder.channel for recorder in recorders_of(settings.audio)]
        with Reader.open(settings.db, create=True) as reader:
            refuse_other_spellings(reader, channels)
    return others + sounds


def _pieces(
    context: "Context", url: str, patterns: list[str] | None, start: str | None, end: str | None
) -> list["Piece"]:
    from hydrowatch.runtime.archive.data_centre import pieces

    if not patterns or not start:
        raise InputError("--fdsn needs --channel and --from")
    return pieces(context, url, patterns, times.parse(start), times.parse(end) if end else None)


def _say_problems(tally: "Tally", more: Iterable[str]) -> None:
    for problem in [*tally.problems, *more]:
        say(f"warning: {problem}", err=True)
    for channel, spans in tally.absent.items():
        for start_ns, end_ns in spans:
            say(f"{channel}: the data centre has no data from {times.iso(start_ns)} to {times.iso(end_ns)}.")


def _report(tally: "Tally", settings: "Settings", noun: str, took_s: float) -> None:
    _say_problems(tally, [] if tally.absent or tally.failures else tally.missing_days())
    if tally.files:
        records = f"{counted(tally.records.total(), 'record')} from " if tally.records else ""
        say(f"Read {records}{counted(len(tally.files), noun)} in {took_s:.1f} s.")
    if skipped := tally.skipped - tally.files:
        say(f"Skipped {counted(len(skipped), 'unchanged part')} of the archive. --again reads all.")
    _say_removed(tally)
    _summarize(tally)
    _say_calls(tally)
    _say_calibrations(tally, settings)
    if (sought := settings.detector.channels) and tally.health and not tally.health.keys() & set(sought):
        cause = f"no channel of detector.sites, such as {min(sought)}, was read"
        say(f"warning: no calls were sought, as {cause}", err=True)
    _judgement(tally, settings)


def _say_calibrations(tally: "Tally", settings: "Settings") -> None:
    from hydrowatch.core.download import without_secrets

    for recorder in tally.recorders:
        files = f" ({recorder.files})" * bool(settings.audio.recorders)
        say(f"{recorder.channel}{files} is calibrated with {recorder.calibration_text()}.")
    if tally.records and not settings.kafka.servers:
        source = ", ".join(map(without_secrets, settings.inventory)) or "the data centre's metadata"
        say(f"miniSEED is calibrated with the responses in {source}.")


def _say_removed(tally: "Tally") -> None:
    for channel, minutes in sorted(tally.removed.items()):
        say(f"{channel}: corrected recordings took the place of {counted(minutes, 'earlier minute')}.")


def _raise_faults(tally: "Tally", files: list["File"], sources: list[str]) -> None:
    for failure in tally.failures:
        say(f"failed: {failure}", err=True)
    if tally.failures:
        raise HydrowatchError("some of the archive was not read. Repeat the command to try those parts again")
    if tally.refused:
        raise InputError("\n".join(["some files were left out:"] * tally.found_data + tally.refused))
    if not tally.found_data and any(is_audio(file.name) for file in files):
        raise InputError("no file holds sound from within its deployment's dates")
    if not tally.found_data:
        raise InputError(f"no miniSEED record was found in {', '.join(sources[:5])}")


def _say_calls(tally: "Tally") -> None:
    from hydrowatch.core.messages.detections import BLOCK

    for (site, sensor), blocks in sorted(tally.blocks.items()):
        calls = sum((counts for _, counts in blocks.values()), Counter[str]())
        types = f" ({', '.join(f'{n:,} {name}' for name, n in sorted(calls.items()))})" if calls else ""
        searched = times.duration(BLOCK * sum(coverage for coverage, _ in blocks.values()))
        say(f"Sensor {sensor} of {site}: {counted(calls.total(), 'call')}{types} in {searched} searched.")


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


def _judgement(tally: "Tally", settings: "Settings") -> None:
    """Say what the replay's weeks led to: alerts by incident, and the series that are not judged."""
    from hydrowatch.results.fleet import read_channels
    from hydrowatch.results.incidents import read_incidents
    from hydrowatch.results.reader import Reader

    if not tally.found_data:
        return
    with Reader.open(settings.db) as reader:
        several = {incident.id: incident for incident in read_incidents(reader) if len(incident.alerts) > 1}
        for alert in sorted(tally.alerts.values(), key=lambda alert: (alert.incident or "", alert.raised_ns)):
            if incident := several.pop(alert.incident or "", None):
                say(f"Incident {incident.id} ({incident.status}): {incident.summary}")
            if alert.status != "withdrawn":
                say(f"Alert {alert.id} ({alert.status}): {alert.summary}")
        channels = read_channels(reader, settings.http.history_days)
        say_not_judged(channel for channel in channels if channel.name in tally.health or not tally.health)


def _onto_bus(
    context: "Context",
    files: list["File"],
    pieces: list["Piece"],
    jobs: int,
    speed: float | None,
    backfill: bool,
) -> "Tally":
    """Take back what the files correct, and publish the minutes of audio and the records of miniSEED."""
    from hydrowatch.core.storage import find
    from hydrowatch.runtime.archive.replay import replay as run
    from hydrowatch.runtime.kafka.replay import refuse_if_live, replay_to_bus

    settings, prefix = context.settings, context.settings.kafka.prefix
    sounds = {file.url for file in files if is_audio(file.name)}
    if speed and (sounds or pieces):
        raise InputError("--speed paces miniSEED files only: audio and a data centre's records go flat out")
    if not backfill:
        refuse_if_live(settings)
    tally = run(context, files, pieces, processes=jobs, again=True)
    named = {file.url for file in files} | {piece.file.url for piece in pieces}
    read = files + find(tally.files - named, settings.archive.anonymous)
    sent = replay_to_bus(settings, [file for file in read if not is_audio(file.name)], speed)
    _say_problems(tally, sent.problems)
    _say_removed(tally)
    if published := sent.records + tally.records.total():
        say(f"Published {counted(published, 'record')} to {prefix}seed.packets.")
    if measured := tally.files & sounds:
        say(f"Published the minutes of {counted(len(measured), 'file')} to {prefix}levels.measured.")
    _say_calibrations(tally, settings)
    return tally


def positions_of(settings: "Settings", channels: set[str]) -> list["Position"]:
    """Look up where channels are, if an inventory is set, so that a weekly table's channels form sites."""
    if not settings.inventory:
        return []
    from hydrowatch.core.service import Context
    from hydrowatch.waveform.responses import responses_of

    return responses_of(Context(settings)).positions(sorted(channels))
