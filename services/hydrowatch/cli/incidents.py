"""``hydrowatch incidents``: list, follow, explain and accept them."""

from contextlib import suppress
from typing import Annotated

import msgspec
import typer

from hydrowatch.cli import alerts
from hydrowatch.cli.app import AsJson, Config, Db, Follow, Kafka, OnlyOpen, app, config_of
from hydrowatch.cli.following import changes
from hydrowatch.cli.output import say
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.names import matches
from hydrowatch.core.times import iso

incidents_app = typer.Typer()
app.add_typer(incidents_app, name="incidents")
incidents_app.command()(alerts.accept)
incidents_app.command()(alerts.reopen)


@incidents_app.callback(invoke_without_command=True)
def incidents(
    context: typer.Context,
    follow: Follow = False,
    only_open: OnlyOpen = False,
    channel: Annotated[
        str, typer.Option("--channel", "--site", metavar="PATTERN", help="Such as 'IM.H11*'.")
    ] = "*",
    as_json: AsJson = False,
    db: Db = None,
    kafka: Kafka = None,
    config_file: Config = None,
) -> None:
    """List incidents, oldest first, or follow them. Each is one event at a site, with all its alerts."""
    context.obj = (db, kafka, config_file)
    if context.invoked_subcommand:
        return
    settings, shown = config.load(config_file, db=db, kafka_servers=kafka), 0
    with suppress(KeyboardInterrupt):
        for incident in changes(settings, Incident, follow):
            wanted = any(matches(name, [channel]) for name in (incident.site, *incident.channels))
            if wanted and not (only_open and incident.cleared_ns):
                if not (shown or follow or as_json):
                    say(alerts.HEADER)
                say(msgspec.json.encode(incident).decode() if as_json else alerts.describe(incident))
                shown += 1
    if not (shown or follow or as_json):
        say("No open incidents." if only_open else "No incidents.")


@incidents_app.command()
def show(
    context: typer.Context,
    incident_id: Annotated[str, typer.Argument(metavar="ID", help="As `hydrowatch incidents` lists it.")],
    db: Db = None,
    config_file: Config = None,
) -> None:
    """Show what is known of an incident's cause, its alerts, and the operator's events around it."""
    from hydrowatch.core.times import LATEST, WEEK
    from hydrowatch.results.explanation import explain
    from hydrowatch.results.incidents import alerts_of, read_events, why_withdrawn
    from hydrowatch.results.reader import Reader

    with Reader.open(config_of(context, db, None, config_file).db) as reader:
        if not (found := reader.including_withdrawn().read(Incident, id=incident_id.strip())):
            raise InputError(
                f"{reader.database.name} has no incident {incident_id!r}: `hydrowatch incidents` lists ids"
            )
        (incident,) = found
        say(alerts.describe(incident))
        if remark := why_withdrawn(reader, incident) or explain(reader, incident).sentence:
            say(remark)
        if incident.accepted_ns:
            say(f"An operator accepted it at {iso(incident.accepted_ns)}.")
        for alert in alerts_of(reader, incident):
            say(f"  {alerts.describe(alert)}")
        around = reader.between(max(incident.onset_ns - 4 * WEEK, 0), incident.cleared_ns or LATEST)
        for event in read_events(around, channel=incident.channels):
            say(
                f"  {event.id}  {iso(event.start_ns)}  {event.kind} of {event.channel}  {event.text}".rstrip()
            )
