"""``hydrowatch alerts``: list, follow and accept them."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from msgspec.structs import replace

from hydrowatch.cli.app import AsJson, Config, Db, Follow, Kafka, OnlyOpen, app, config_of
from hydrowatch.cli.following import changes
from hydrowatch.cli.output import counted, say, say_revised
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.incidents import Incident, SiteMember
from hydrowatch.core.names import matches
from hydrowatch.core.times import iso

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

_COLUMNS = "{:19}  {:20}  {:9} {:10} {:9}  {}"
HEADER = _COLUMNS.format("id", "raised", "status", "kind", "direction", "summary")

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
        now_ns = time.time_ns()
        accepts = [
            AcceptShift.of(a, now_ns) for a in members if a.pattern in ("shift", "drift", "extreme-week")
        ]
        warnings = len(members) - len(accepts)
        if isinstance(subject, Incident) and subject.kind == "ocean":
            # A hydrophone that has no alert now, as a fault hides the change, may get one after a correction.
            site = {
                *subject.channels,
                *(member.channel for member in reader.read(SiteMember, site=subject.site)),
            }
            accepts = [
                replace(one, channel=channel, ocean=True) for one in accepts for channel in sorted(site)
            ]
        if not accepts:
            raise InputError(f"{called} ({subject.pattern}) rests on no whole week: nothing to accept")
        delivery = deliver(settings, accepts, as_last_judged=True)
        subject = _find(reader, name)
    if subject.status == "accepted":
        say(describe(subject))
    else:
        say(f"Accepted {subject.id} ({delivery.route}): it takes effect when the forecaster has read it.")
    if warnings:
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
        stored = reader.read(AcceptShift)
    own = [one for one in stored if any(map(one.settles, members))]
    together = {one.accepted_ns for one in own if one.ocean}
    accepts = [one for one in stored if one in own or (one.ocean and one.accepted_ns in together)]
    if not accepts:
        raise InputError(f"no operator has accepted {subject.id}, so there is nothing to take back")
    delivery = deliver(settings, [accept.withdrawn() for accept in accepts], as_last_judged=True)
    say_revised(f"The accept of {subject.id} is taken back.", delivery.route)


def describe(news: Alert | Incident, indent: str = "", summary: str = "") -> str:
    """Write a line under ``HEADER``."""
    state = news.status if news.cleared_ns else "open"
    what = state, news.kind, news.direction or "", summary or news.summary
    return _COLUMNS.format(indent + news.id, iso(news.raised_ns), *what)


def say_by_incident(found: Iterable[Alert], incidents: Iterable[Incident]) -> None:
    """List each incident with its alerts below it, and then the alerts that belong to none."""
    known = {incident.id: incident for incident in incidents}
    groups: dict[str, list[Alert]] = {}
    for alert in found:
        groups.setdefault(alert.incident if alert.incident in known else "", []).append(alert)
    if groups:
        say(HEADER)
    alone = groups.pop("", [])
    for name, members in groups.items():
        say(describe(known[name]))
        for alert in members:
            same = alert.summary == known[name].summary
            say(describe(alert, "  ", f"{alert.channel} at {alert.band} Hz, as above." if same else ""))
    for alert in alone:
        say(describe(alert))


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
