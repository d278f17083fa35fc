"""``hydrowatch events``: the operator's log."""

import time
from typing import TYPE_CHECKING, Annotated, get_args

import msgspec
import typer

from hydrowatch.cli.app import AsJson, Config, Db, Kafka, app, config_of, open_results
from hydrowatch.cli.channels import channels_named
from hydrowatch.cli.output import say, say_table
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import MAX_EVENT_TEXT, Event, EventKind
from hydrowatch.core.names import channel_name, matches
from hydrowatch.core.times import iso, iso_date, parse

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

_EFFECTS: dict[EventKind, str] = {
    "maintenance": "This time is left out, and nobody is told of the channel's alerts during it.",
    "exclude": "This time is left out.",
    "new-sensor": "The level may step by any amount at this time.",
    "retired": "Its data is left out from then on, its incidents end, and its feed is no longer watched.",
    "note": "It changes no result.",
}

events_app = typer.Typer()
app.add_typer(events_app, name="events")


@events_app.callback(invoke_without_command=True)
def events(
    context: typer.Context,
    channel: Annotated[str, typer.Option(metavar="PATTERN", help="Such as 'IM.H11*'.")] = "*",
    as_json: AsJson = False,
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """List the operator's log: maintenance, new sensors, excluded time, retirements and notes."""
    context.obj = (db, kafka, config_file)
    if context.invoked_subcommand:
        return
    from hydrowatch.results.incidents import read_events

    with open_results(config.load(config_file, db=db).db) as reader:
        found = [event for event in read_events(reader) if matches(event.channel, [channel])]
    if as_json:
        for event in found:
            say(msgspec.json.encode(event).decode())
    elif found:
        rows = [(e.id, e.channel, e.kind, iso(e.start_ns), e.end_ns and iso(e.end_ns), e.text) for e in found]
        say_table(("id", "channel", "kind", "from", "to", "text"), rows)
    else:
        say("No events.")


@events_app.command()
def add(
    context: typer.Context,
    channel: Annotated[str, typer.Argument(help="A channel, a site, or a pattern such as 'IM.H11N*'.")],
    kind: Annotated[str, typer.Argument(help="maintenance, new-sensor, exclude, retired or note.")],
    start: Annotated[str, typer.Option("--from", metavar="DATE", help="When it began, in UTC.")],
    end: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="Up to, not including, this. Default: no end.")
    ] = None,
    text: Annotated[str, typer.Option(help="What was done, or seen.")] = "",
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Log an event, and revise the results that it touches. The same channel, kind and start replace one."""

    settings, event_kind = config_of(context, db, kafka, config_file), _kind(kind)
    start_ns, end_ns = parse(start), parse(end) if end else None
    if start_ns < 0:
        raise InputError(f"--from {start} is before 1970")
    if end_ns is not None and end_ns <= start_ns:
        raise InputError(
            f"--to {end} must be after --from {start}: a date stands for its first moment, in UTC"
        )
    if len(text := text.encode(errors="replace").decode()) > MAX_EVENT_TEXT:
        raise InputError(f"--text has {len(text):,} characters, and the limit is {MAX_EVENT_TEXT:,}")
    if event_kind == "retired" and end:
        raise InputError("a retirement has no end: log a pause as maintenance, or `events remove` the entry")
    if event_kind == "note" and not text:
        raise InputError("a note needs --text")
    if settings.kafka.servers and _is_channel(channel):  # The recorder's database may be out of reach.
        names = [channel_name(channel)]
    else:
        with open_results(settings.db, create=_is_channel(channel)) as reader:
            names = _channels(reader, channel)
    entries = [Event.of(name, event_kind, start_ns, end_ns, text) for name in names]
    for entry in entries:
        entry.logged_ns = time.time_ns()
    outcome = _deliver(settings, entries)
    for entry in entries:
        until = f" to {iso(end_ns)}" if end_ns else " on" * bool(entry.left_out)
        say(f"Logged {entry.id}: {entry.kind} of {entry.channel} from {iso(start_ns)}{until}.")
    ending = " To end it, add it again with --to." * (event_kind in ("maintenance", "exclude") and not end_ns)
    say(f"{_EFFECTS[event_kind]}{ending}{outcome * (event_kind != 'note')}")
    _say_pruned(settings, entries)


@events_app.command()
def remove(
    context: typer.Context,
    event_id: Annotated[str, typer.Argument(metavar="ID", help="As `hydrowatch events` lists it.")],
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Take an event out of the log, and revise the results that it touched."""

    settings = config_of(context, db, kafka, config_file)
    with open_results(settings.db) as reader:
        if not (found := reader.read(Event, id=event_id.strip())):
            raise InputError(
                f"{reader.database.name} has no event {event_id!r}: `hydrowatch events` lists the ids"
            )
    outcome = _deliver(settings, [msgspec.structs.replace(found[0].withdrawn(), revision=0)])
    say(f"Removed {found[0].id}.{outcome * (found[0].kind != 'note')}")
    _say_pruned(settings, found)


def _say_pruned(settings: config.Settings, entries: list[Event]) -> None:
    """The services warn too, but in a log of their own where they are running."""
    from hydrowatch.results.minutes import pruned_before

    if settings.kafka.servers:
        return
    with open_results(settings.db) as reader:
        for entry in entries:
            if entry.left_out and (first_ns := pruned_before(reader.between(*entry.left_out), entry.channel)):
                say(
                    f"But the minutes of {entry.channel} before {iso_date(first_ns)} were pruned. "
                    "Such a week may stay as it was until `replay --again` reads all of it."
                )


def _kind(text: str) -> EventKind:
    kinds: dict[str, EventKind] = {kind.replace("-", ""): kind for kind in get_args(EventKind)}
    if kind := kinds.get("".join(filter(str.isalpha, text.lower()))):
        return kind
    raise InputError(f"{text!r} is not a kind of event: choose from {', '.join(kinds.values())}")


def _is_channel(name: str) -> bool:
    return (
        len(name.split(".")) == 4 and len(name) <= 200 and name.isprintable() and not set(name) & set("*?[")
    )


def _channels(reader: "Reader", name: str) -> list[str]:
    """A channel that has no data yet may have events too, but a slip of the hand looks the same."""
    if found := channels_named(reader, name):
        return found
    if not _is_channel(name):
        raise InputError(
            f"{reader.database.name} has no channel or site {name!r}: `hydrowatch status` lists them"
        )
    say(f"{reader.database.name} has no data of {channel_name(name)} yet. Check the name.", err=True)
    return [channel_name(name)]


def _deliver(settings: config.Settings, entries: list[Event]) -> str:
    from hydrowatch.runtime.deliver import deliver

    if deliver(settings, entries, as_last_judged=True).route == "stored":
        return " Results are revised."
    return " Results are revised when the services have read it."
