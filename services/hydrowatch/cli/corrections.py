"""``remove`` and ``rename``: taking back or moving what a channel has stored."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.app import Config, Db, From, Kafka, To, app, open_results
from hydrowatch.cli.channels import refuse_other_spellings
from hydrowatch.cli.output import counted, say, say_revised
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import TOPICS
from hydrowatch.core.messages.detections import BLOCK, Detections
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event, retired_from
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import LATEST, MINUTE, WEEK, iso, parse

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

_MEASURED = (MinuteLevels, StreamHealth)
_NOUNS = {
    "wind": "wind-speed week",
    "imported_spectra": "imported spectrum row",
    "imported_detections": "imported detection block",
}


@app.command()
def remove(
    channel: Annotated[str, typer.Argument(help="One channel, as `hydrowatch status` names it.")],
    start: From = None,
    end: To = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Delete what was measured or imported of a channel, and revise all that followed from it."""
    from hydrowatch.runtime.deliver import deliver
    from hydrowatch.runtime.facts import removing

    settings = config.load(config_file, db=db, kafka_servers=kafka)
    start_ns = max(parse(start), 0) // MINUTE * MINUTE if start else 0
    end_ns = min(-(-parse(end) // MINUTE) * MINUTE, LATEST) if end else LATEST
    if end_ns <= start_ns:
        raise InputError(f"--to {end} must be after --from {start or '1970'}")
    with open_results(settings.db) as reader:
        name = _stored_name(reader, channel)
        going = _contents(reader, name, start_ns, end_ns)
        when = f" from {iso(start_ns)}" * bool(start) + (f" to {iso(end_ns)}" if end else "")
        if not going and when:
            say(f"{name} has nothing to remove{when}. A week that was imported or pruned goes only whole.")
            return
        if (
            "detection" in str(going)
            and not settings.kafka.servers
            and name not in settings.detector.channels
        ):
            raise InputError(f"{name} has detections in that time: add the --config that names its site")
        say(f"This deletes {name}{when}: {', '.join(going) or 'no data'}.")
        if not yes and not typer.confirm("Delete?"):
            sys.exit("Nothing was deleted.")
        span = (0, LATEST) if going == _contents(reader, name, 0, LATEST) else (start_ns, end_ns)
        say_revised("Deleted.", deliver(settings, removing(reader, name, *span), as_last_judged=True).route)


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The channel's name until now.")],
    new: Annotated[str, typer.Argument(help="Its new name, which may have data of other times already.")],
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Carry a channel's minutes, imports, events and accepts on under a new name."""
    from hydrowatch.results.renaming import first_clash, move_summaries
    from hydrowatch.runtime.deliver import deliver
    from hydrowatch.runtime.facts import renaming

    settings, new = config.load(config_file, db=db, kafka_servers=kafka), channel_name(new)
    with open_results(settings.db) as reader, reader.database.sole_replay():
        old = _stored_name(reader, old)
        if new == old or not 0 < len(new) <= 200 or not new.isprintable() or set(new) & set("*?["):
            raise InputError(f"{new!r} cannot be the new name of {old}: give another, without * ? or [")
        if new.casefold() != old.casefold():
            refuse_other_spellings(reader, [new])
        if clash_ns := first_clash(reader, old, new):
            raise InputError(
                f"{old} and {new} have different minutes for the same time, first at {iso(clash_ns)}: "
                "`hydrowatch remove` that time from one of them"
            )
        later = reader.between(retired_ns := retired_from(reader.read(Event, channel=old)))
        if later.count(MinuteLevels, channel=new) > later.count(MinuteLevels, channel=old):
            raise InputError(f"{old} is retired, which would leave out {new} too: remove that event first")
        move_summaries(reader, old, new, on_bus=bool(settings.kafka.servers))
        delivery = deliver(settings, renaming(reader, old, new), as_last_judged=True)
    say_revised(f"{old} is now {new}. Use that name in settings, inventories and imports.", delivery.route)
    if retired_ns < LATEST:
        say(f"note: {new} is retired too, so its data from {iso(retired_ns)} on is left out.")


def _stored_name(reader: "Reader", typed: str) -> str:
    """A name in another letter case will do, unless the database has both."""
    kinds = [kind for kind in TOPICS.values() if kind.table and kind.identity[0] == "channel"]
    known = reader.keys(*(kind for kind in kinds if kind.fact or kind in _MEASURED))
    name = channel_name(typed)
    alike = [key for key in known if key.casefold() == name.casefold()]
    if found := [key for key in (typed, name) if key in known] or alike * (len(alike) == 1):
        return found[0]
    raise InputError(f"{reader.database.name} has no channel {typed!r}: `hydrowatch status` lists them")


def _contents(reader: "Reader", channel: str, start_ns: int, end_ns: int) -> list[str]:
    """Say what a removal of this span would delete, kind by kind."""
    from hydrowatch.runtime.facts import REMOVABLE

    counts = {
        "measured minute": reader.between(start_ns, end_ns).count(MinuteLevels, channel=channel),
        "detection block": reader.between(start_ns - BLOCK + 1, end_ns).count(Detections, channel=channel),
    }
    for kind in REMOVABLE:
        noun = _NOUNS.get(str(kind.table)) or str(kind.table).replace("_", " ").removesuffix("s")
        for row in reader.between(start_ns - WEEK, end_ns).read(kind, channel=channel):
            if rest := row.without(start_ns, end_ns):
                size = 1
                if isinstance(row, ImportedLevels) and isinstance(rest, ImportedLevels):
                    size = (len(row.levels) - len(rest.levels) * (not rest.deleted)) // 2
                counts[noun] = counts.get(noun, 0) + size
    return [counted(count, noun) for noun, count in counts.items() if count]
