"""The ``page`` command."""

from typing import Annotated

import typer

from hydrowatch.cli.app import Config, Db, app


@app.command()
def page(
    db: Db = None,
    port: Annotated[
        int | None, typer.Option(help="Default: 8470, or any free port if that is taken.")
    ] = None,
    config: Config = None,
) -> None:
    """Show a database's results in the browser, until Ctrl-C."""
    from hydrowatch.core.config import load
    from hydrowatch.results.reader import Reader
    from hydrowatch.web.server import serve_page

    settings = load(config, db=db, http_port=port)
    with Reader.open(settings.db):
        pass  # a mistyped name is an error here, and not in the browser
    serve_page(settings)
