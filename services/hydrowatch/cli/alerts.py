"""``hydrowatch alerts``: list, follow and accept them."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from hydrowatch.cli.app import AsJson, Config, Db, Follow, Kafka, OnlyOpen, app, config_of
from hydrowatch.cli.following import changes
from hydrowatch.cli.output import counted, say, say_revised
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.names import matches
from hydrowatch.core.times import iso

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

alerts_app = typer.Typer()
app.add_typer(alerts_app, name="alerts")


@alerts_app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    follow: Follow = False,
    only_open: OnlyOpen = False,
    channel: Annotated[str, typer.Option(metavar="PATTERN", help="Such as 'IM.H11*'.")] = "*",
    as_json: AsJson = False,
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """List alerts by incident, oldest first, or follow them. With --kafka, --follow reads the bus."""
    context.obj = (db, kafka, config_file)
    if context.invoked_subcommand:
        return
    settings = config.load(config_file, db=db, kafka_servers=kafka)
    wanted = (
        alert
        for alert in changes(settings, Alert, follow)
        if matches(alert.channel, [channel]) and not (only_open and alert.cleared_ns)
    )
    if follow or as_json:
        with suppress(KeyboardInterrupt):
            for alert in wanted:
                say(msgspec.json.encode(alert).decode() if as_json else _with_incident(alert))
    elif found := list(wanted):
        say_by_incident(found, changes(settings, Incident, follow=False))
    else:
        say("No open alerts." if only_open else "No alerts.")


@alerts_app.command()
def accept(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="ID", help="Of an incident, or of one alert.")],
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Take a shift as the new normal. Accepting an incident accepts its alerts. The season is kept."""
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.deliver import deliver

    settings = config_of(context, db, kafka, config_file)
    with Reader.open(settings.db).including_withdrawn() as reader:
        subject = _find(reader, name)
        called = f"{type(subject).__name__.lower()} {subject.id}"
        if subject.status == "accepted":
            say(f"Already accepted: {describe(subject)}")
            return
        if subject.cleared_ns:
            raise InputError(f"{called} is {subject.status}, so there is no shift to accept")
        members = (
            reader.read(Alert, id=subject.alerts, cleared_ns=None)
            if isinstance(subject, Incident)
            else [subject]
        )
        accepts = [
            AcceptShift.of(alert, time.time_ns())
            for alert in members
            if alert.pattern in ("shift", "drift", "extreme-week")
        ]
        if not accepts:
            raise InputError(f"{called} ({subject.pattern}) rests on no whole week: nothing to accept")
        delivery = deliver(settings, accepts, as_last_judged=True)
        subject = _find(reader, name)
    if subject.status == "accepted":
        say(describe(subject))
    else:
        say(f"Accepted {subject.id} ({delivery.route}): it takes effect when the forecaster has read it.")
    if warnings := len(members) - len(accepts):
        say(f"It stays open for {counted(warnings, 'early warning')}: accept it again next week.")


@alerts_app.command()
def reopen(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="ID", help="Of an incident, or of one alert.")],
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Take an accept back. The weeks since then are judged again as if it had not been given."""
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.deliver import deliver

    settings = config_of(context, db, kafka, config_file)
    with Reader.open(settings.db).including_withdrawn() as reader:
        subject = _find(reader, name)
        members = reader.read(Alert, id=subject.alerts) if isinstance(subject, Incident) else [subject]
        accepts = [one for one in reader.read(AcceptShift) if any(map(one.settles, members))]
    if not accepts:
        raise InputError(f"no operator has accepted {subject.id}, so there is nothing to take back")
    delivery = deliver(settings, [accept.withdrawn() for accept in accepts], as_last_judged=True)
    say_revised(f"The accept of {subject.id} is taken back.", delivery.route)


def describe(news: Alert | Incident) -> str:
    state = news.status if news.cleared_ns else "open"
    what = f"{state:9} {news.kind:10} {news.direction or '':4}"
    return f"{news.id}  {iso(news.raised_ns)}  {what}  {news.summary}"


def say_by_incident(found: Iterable[Alert], incidents: Iterable[Incident]) -> None:
    """An incident of several alerts has a line of its own, with its alerts below it."""
    several = {incident.id: incident for incident in incidents if len(incident.alerts) > 1}
    groups: dict[str, list[Alert]] = {}
    for alert in found:
        groups.setdefault(alert.incident or alert.id, []).append(alert)
    for name, members in groups.items():
        if name in several:
            say(describe(several[name]))
        for alert in members:
            say(f"  {describe(alert)}" if name in several else _with_incident(alert))


def _with_incident(alert: Alert) -> str:
    return f"{describe(alert)}  [{alert.incident}]" if alert.incident else describe(alert)


def _find(reader: "Reader", name: str) -> Alert | Incident:
    found: list[Alert | Incident] = [
        *reader.read(Incident, id=name.strip()),
        *reader.read(Alert, id=name.strip()),
    ]
    if not found:
        raise InputError(
            f"{reader.database.name} has no alert {name!r} or such an incident: `hydrowatch alerts` lists ids"
        )
    return found[0]
