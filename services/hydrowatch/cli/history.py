"""``import`` and ``prune``: bringing levels in from elsewhere, and moving old minutes out."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hydrowatch.cli.app import Config, Db, Kafka, app, open_results
from hydrowatch.cli.channels import refuse_other_spellings
from hydrowatch.cli.output import counted, progress_bar, say, say_revised, say_table
from hydrowatch.cli.replay import positions_of
from hydrowatch.core import times
from hydrowatch.core.config import FILE_VARIABLE, Settings, load
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.corrections import Import
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.names import Band, channel_name, read_band

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.deliver import Delivery

_STEP = re.compile(r"(\d{1,6})? ?(?:(s)(?:ec|econds?)?|(m)(?:in|inutes?)?|(h)(?:ours?)?|(d)(?:ays?)?)")
_UNITS_S = (1, 60, 3600, 86_400)
_MOST_NAMES = 3

import_app = typer.Typer(no_args_is_help=True, help="Bring in results that were computed elsewhere.")
app.add_typer(import_app, name="import")


@import_app.command("weekly")
def import_weekly(
    file: Annotated[Path, typer.Argument(help="A table with channel, band, week and p10.", readable=False)],
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Import weekly history, so that the baseline need not wait years for it."""
    from hydrowatch.tables.weekly import WeeklyTable

    table = WeeklyTable(file)
    delivery = _deliver(_settings(config, db, kafka), "weekly", [file], table.channels, table.weeks())
    say(f"{counted(len(table.frame), 'week')} of {table.series:,} series {delivery.route}.")
    _say_alerts(delivery.results)


@import_app.command("levels")
def import_levels(
    files: Annotated[
        list[Path], typer.Argument(help="Tables, NetCDF files, or folders of them.", readable=False)
    ],
    channel: Annotated[
        str | None, typer.Option("--as", metavar="CHANNEL", help="The channel, unless the files name it.")
    ] = None,
    band: Annotated[
        list[str] | None,
        typer.Option(help="Such as 10-40 or 63. Repeatable. Default: a table's own, or those configured."),
    ] = None,
    kind: Annotated[
        Literal["density", "band-level", "octave-level"] | None,
        typer.Option(help="What a table's levels are, if its headings do not say."),
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH", help="What a row averages over, such as 1h. Default: the usual spacing."
        ),
    ] = None,
    origin: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The recorder or method. Each has a level of its own.")
    ] = None,
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Import minute, hourly or daily levels. Files may come in any order, overlap or repeat."""
    from hydrowatch.core.storage import find
    from hydrowatch.sources.imported.extras import Extras, extra_messages
    from hydrowatch.sources.imported.levels import count_replaced, read_levels
    from hydrowatch.tables.imported.rows import Choices

    settings = _settings(config, db, kafka)
    choices = Choices(
        [Band(name, *edges) for name, edges in settings.levels.edges().items()],
        settings.levels.min_coverage,
        [read_band(text) for text in band or []],
        channel and channel_name(channel),
        kind,
        _seconds(step) if step else None,
        origin,
    )
    messages: list[ImportedLevels] = []
    notes: list[str] = []
    extras = []
    failures, paths, revision = [], [Path(file.label) for file in find(files)], time.time_ns() // 1000
    with progress_bar("Reading", len(paths)) as advance:
        for number, path in enumerate(paths):
            try:
                own = replace(choices, keeper=(keeper := Extras(path, notes)))
                messages += (found := read_levels(path, own, notes, revision + number))
                extras.append(keeper.kept(found))
                if not found:
                    notes.append(f"{path} has no usable level.")
            except InputError as error:
                failures.append(str(error))
            advance(1)
    if replaced := count_replaced(messages):
        notes.append(f"The files disagree on {counted(replaced, 'level')}. The file named last holds.")
    for note in dict.fromkeys(notes):
        say(f"note: {note}", err=True)
    if messages:
        messages.sort(key=lambda message: (message.channel, message.time_ns))
        channels = {message.channel for message in messages}
        rows = chain(extra_messages(extras), messages)  # With the wind first, no week is judged twice.
        _say_levels(settings, messages, _deliver(settings, "levels", paths, channels, rows))
    for failure in failures[:-1]:
        say(f"error: {failure}", err=True)
    if failures or not messages:
        raise InputError(failures[-1] if failures else "there is no level to import")


def _settings(file: Path | None, db: str | None, kafka: str | None) -> Settings:
    """Without a file of settings, an import keeps the bands and limits by which the history was judged."""
    from hydrowatch.runtime.embedded.judging import as_last_judged

    settings = load(file, db=db, kafka_servers=kafka)
    is_new = "://" not in settings.db and "=" not in settings.db and not Path(settings.db).exists()
    if file or os.environ.get(FILE_VARIABLE) or settings.kafka.servers or is_new:
        return settings
    with open_results(settings.db, create=True) as reader:
        return as_last_judged(reader.database, settings)


def _seconds(length: str) -> int:
    match = _STEP.fullmatch(length.strip().replace("H", "h").replace("D", "d"))
    seconds = int(match[1] or 1) * _UNITS_S[(match.lastindex or 0) - 2] if match else 0
    if not 0 < seconds <= _UNITS_S[-1]:
        raise InputError(f"{length!r} is not a step: write a length of up to a day, such as 1min, 1h or 1d")
    return seconds


def _deliver(
    settings: Settings, kind: str, files: list[Path], channels: set[str], rows: Iterable[Message]
) -> "Delivery":
    """Levels of any kind come in by this one path. On Kafka the recorder's database may be out of reach."""
    from hydrowatch.runtime.facts import deliver_import

    if not settings.kafka.servers:
        with open_results(settings.db, create=True) as reader:
            refuse_other_spellings(reader, channels)
    return deliver_import(settings, kind, files, chain(positions_of(settings, channels), rows))


def _say_levels(settings: Settings, messages: list[ImportedLevels], delivery: "Delivery") -> None:
    series = defaultdict(list)
    for message in messages:
        series[message.channel, message.origin, message.step_s].append(message)
    rows = []
    for (channel, origin, step_s), own in series.items():
        weeks = sorted({message.time_ns for message in own})
        span = len(weeks), times.iso_date(weeks[0]), times.iso_date(weeks[-1])
        rows.append((channel, origin, f"{step_s} s", len({message.band for message in own}), *span))
    say_table(("channel", "origin", "step", "bands", "weeks", "first week", "last week"), rows)
    say(f"{counted(sum(len(message.levels) // 2 for message in messages), 'level')} {delivery.route}.")
    if not {message.band for message in messages} & settings.levels.edges().keys():
        say(
            "note: None of these bands is configured, so measured minutes will not continue them. "
            "Set levels.decidecades or levels.bands, or import again with --band.",
            err=True,
        )
    _say_alerts(delivery.results)


def _say_alerts(results: list[Message]) -> None:

    alerts = {result.id: result for result in results if isinstance(result, Alert)}
    if standing := [alert for alert in alerts.values() if alert.status != "withdrawn"]:
        incidents = counted(len({alert.incident for alert in standing}), "incident")
        say(f"This history holds {counted(len(standing), 'alert')} in {incidents}: see `hydrowatch alerts`.")


@import_app.command("list")
def list_imports(db: Db = None, config: Config = None) -> None:
    """List the imports, oldest first."""
    from hydrowatch.runtime.facts import imported_keys

    with open_results(load(config, db=db).db) as reader:
        entries, keys = _imports(reader), imported_keys(reader)
    rows = [
        (e.id, times.iso(e.imported_ns), e.kind, _some(sorted(keys.get(e.id, ()))), _some(e.files))
        for e in entries
    ]
    say_table(("id", "imported", "kind", "channels", "files"), rows) if rows else say("No imports.")


@import_app.command()
def undo(
    import_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="As `import list` shows it. Default: the latest.")
    ] = None,
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Take an import back. What it had covered counts again."""
    from hydrowatch.runtime.deliver import deliver
    from hydrowatch.runtime.facts import undoing

    settings = load(config, db=db, kafka_servers=kafka)
    with open_results(settings.db) as reader:
        if not (found := [e for e in _imports(reader) if import_id is None or e.id == import_id.strip()]):
            named = f" {import_id!r}: `hydrowatch import list` shows the ids" if import_id is not None else ""
            raise InputError(f"{reader.database.name} has no import{named}")
        route = deliver(settings, undoing(reader, entry := found[-1]), as_last_judged=True).route
    say_revised(f"Took back import {entry.id}, of {_some(entry.files) or entry.kind}.", route)


def _imports(reader: "Reader") -> list[Import]:

    return sorted(reader.read(Import), key=lambda entry: entry.imported_ns)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + f" and {len(names) - _MOST_NAMES:,} more" * (
        len(names) > _MOST_NAMES
    )


@app.command()
def prune(
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Prune the weeks that have ended by this date.")
    ] = None,
    keep_days: Annotated[
        int | None, typer.Option(min=1, metavar="DAYS", help="Or those that ended this many days ago.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Export the minutes here first.")
    ] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Delete the minutes without an export.")] = False,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Such as 'IM.H11*'. Repeatable.")
    ] = None,
    db: Db = None,
    config: Config = None,
) -> None:
    """Export old minutes, and delete them from the database. Weeks, summaries and alerts stay."""
    from hydrowatch.results.prune import prune_weeks

    if (before is None) == (keep_days is None):
        raise InputError("say what to prune, with either --before or --keep-days")
    if bool(output) == discard:
        raise InputError("either name a folder for the minutes with -o, or add --discard")
    end_ns = time.time_ns() - keep_days * times.DAY if keep_days else times.parse(before or "")
    counts: dict[str, list[int]] = defaultdict(list)
    with open_results(load(config, db=db).db) as everything:
        for name, minutes in prune_weeks(everything.select(channel or [], [], None, None), end_ns, output):
            counts[name].append(minutes)
    for name, weeks in counts.items():
        done = f"moved to {output}" if output else "deleted"
        say(f"{name}: {counted(sum(weeks), 'minute')} of {counted(len(weeks), 'week')} {done}.")
    if not counts:
        say("No week of minutes is that old. A channel's latest week is always kept.")
