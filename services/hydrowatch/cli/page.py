"""The commands that serve a browser: ``page`` and ``calls review``."""

from typing import Annotated

import typer

from hydrowatch.cli.app import Config, Db, From, Inventory, Kafka, To, app, calls_app, open_results
from hydrowatch.cli.output import counted, say
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError


@app.command()
def page(
    db: Db = None,
    port: Annotated[
        int | None, typer.Option(help="Default: 8470, or any free port if that is taken.")
    ] = None,
    config: Config = None,
) -> None:
    """Show a database's results in the browser, until Ctrl-C."""
    from hydrowatch.web.server import serve_page

    settings = load(config, db=db, http_port=port)
    with open_results(settings.db):
        pass  # a mistyped name is an error here, and not in the browser
    serve_page(settings)


@calls_app.command()
def review(
    size: Annotated[int, typer.Option(min=1, max=10_000, help="How many detections to draw.")] = 200,
    site: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Repeatable. Default: all.")
    ] = None,
    start: From = None,
    end: To = None,
    sensor: Annotated[str | None, typer.Option(help="Only this sensor's calls.")] = None,
    call_type: Annotated[str | None, typer.Option("--type", help="Only this call type.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another number draws another sample.")] = 0,
    port: Annotated[int, typer.Option(help="Default: any free port.")] = 0,
    inventory: Inventory = None,
    db: Db = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Judge a random sample of detections in the browser, by keyboard. Run it again to go on."""
    from hydrowatch.results.detections import sample
    from hydrowatch.web.review import Review
    from hydrowatch.web.server import serve_page

    settings = load(
        config, db=db, kafka_servers=kafka, inventory=inventory or None, http_host="127.0.0.1", http_port=port
    )
    with open_results(settings.db) as reader:
        drawn = sample(
            reader.select(site or (), (), start, end), size, seed, sensor=sensor, call_type=call_type
        )
        if drawn.empty:
            raise InputError(f"{reader.database.name} has no detections to review")
    view = Review(settings, drawn)
    say(f"Drew {counted(len(drawn), 'detection')}. The address works once, so open it where you will judge.")
    serve_page(settings, view.blueprint(), path=f"review#{view.token}")
    verdicts = [call["verdict"] for call in view.calls.values()]
    accepted, rejected, left = map(verdicts.count, ("true", "false", ""))
    say(f"{accepted:,} accepted, {rejected:,} rejected, {left:,} not judged.")
