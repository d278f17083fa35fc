"""``hydrowatch alerts``: list, follow and accept them."""

import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from hydrowatch.cli.app import Config, Db, Kafka, app
from hydrowatch.cli.output import say
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import iso

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

POLL_S = 1

alerts_app = typer.Typer()
app.add_typer(alerts_app, name="alerts")


@alerts_app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing alerts as they change.")
    ] = False,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out those that have ended.")] = False,
    channel: Annotated[str, typer.Option(metavar="PATTERN", help="Such as 'IM.H11*'.")] = "*",
    as_json: Annotated[bool, typer.Option("--json", help="One JSON message a line.")] = False,
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """List alerts, oldest first, or follow them. With --kafka, --follow reads the bus."""
    context.obj = (db, kafka, config_file)
    if context.invoked_subcommand:
        return
    settings, shown = config.load(config_file, db=db, kafka_servers=kafka), 0
    with suppress(KeyboardInterrupt):
        for alert in _from_bus(settings) if follow and settings.kafka.servers else _stored(settings, follow):
            if fnmatchcase(alert.channel, channel_name(channel)) and not (only_open and alert.cleared_ns):
                say(msgspec.json.encode(alert).decode() if as_json else describe(alert))
                shown += 1
    if not (shown or follow or as_json):
        say("No open alerts." if only_open else "No alerts.")


@alerts_app.command()
def accept(
    context: typer.Context,
    alert_id: Annotated[str, typer.Argument(metavar="ID", help="As `hydrowatch alerts` lists it.")],
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """Take an alert's shift into the baseline as the new normal. The learned season is kept."""
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.deliver import deliver

    outer_db, outer_kafka, outer_file = context.obj
    settings = config.load(config_file or outer_file, db=db or outer_db, kafka_servers=kafka or outer_kafka)
    with Reader.open(settings.db).including_withdrawn() as reader:
        if not (found := reader.read(Alert, id=alert_id.strip())):
            raise InputError(
                f"{reader.database.name} has no alert {alert_id!r}: `hydrowatch alerts` lists the ids"
            )
        (alert,) = found
        if alert.status == "accepted":
            say(f"Already accepted: {describe(alert)}")
            return
        if alert.cleared_ns:
            raise InputError(f"alert {alert.id} is {alert.status}, so there is no shift to accept")
        if alert.pattern not in ("shift", "extreme-week"):
            raise InputError(f"alert {alert.id} ({alert.pattern}) rests on no whole week: nothing to accept")
        delivery = deliver(
            settings, [AcceptShift(channel=alert.channel, alert_id=alert.id, as_of_ns=alert.updated_ns)]
        )
        (alert,) = reader.read(Alert, id=alert.id)
    if alert.status == "accepted":
        say(describe(alert))
    else:
        say(f"Accepted {alert.id} ({delivery.route}): it takes effect when the forecaster has read it.")


def describe(alert: Alert) -> str:
    state = alert.status if alert.cleared_ns else "open"
    what = f"{state:9} {alert.kind:10} {alert.direction or '':4}"
    return f"{alert.id}  {iso(alert.raised_ns)}  {what}  {alert.summary}"


def _stored(settings: config.Settings, follow: bool) -> Iterator[Alert]:
    from hydrowatch.results.reader import Reader

    with Reader.open(settings.db) as reader:
        everything = reader.including_withdrawn()  # whoever follows an alert is told of its withdrawal
        revisions, rows = _revisions(everything), reader.read(Alert)
        yield from _in_order(rows)
        if follow:
            yield from _without_repeats(_changes(everything, revisions), rows)


def _revisions(reader: "Reader") -> set[tuple[str, int]]:
    return {(row.id, row.revision) for row in reader.rows(Alert, ("id", "revision"))}


def _changes(reader: "Reader", revisions: set[tuple[str, int]]) -> Iterator[Alert]:
    while True:
        time.sleep(POLL_S)
        latest = _revisions(reader)
        yield from _in_order(
            [alert for name, _ in latest - revisions for alert in reader.read(Alert, id=name)]
        )
        revisions = latest


def _from_bus(settings: config.Settings) -> Iterator[Alert]:
    from hydrowatch.runtime.deliver import subscribe

    return _without_repeats(subscribe(settings, Alert), [])


def _without_repeats(alerts: Iterator[Alert], known: list[Alert]) -> Iterator[Alert]:
    """Leave out what a restarted service repeats, and what is stale."""
    latest = {alert.id: alert for alert in known}
    for alert in alerts:
        before = latest.get(alert.id)
        if before is None or alert.revision >= before.revision:
            latest[alert.id] = alert
            if before is None or msgspec.structs.replace(before, revision=alert.revision) != alert:
                yield alert


def _in_order(alerts: list[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (alert.raised_ns, alert.channel, alert.band))
