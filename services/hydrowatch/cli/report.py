"""``report``: a year's findings as one file."""

from pathlib import Path
from typing import Annotated

import typer

from hydrowatch.cli.app import Config, Db, app, open_results
from hydrowatch.cli.output import say
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError


@app.command()
def report(
    year: Annotated[int, typer.Option(min=1971, max=2260, help="The calendar year, in UTC.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The file to write.")],
    db: Db = None,
    site: Annotated[
        list[str] | None, typer.Option("--site", "--channel", help="A name, or a pattern with *. Repeatable.")
    ] = None,
    band: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: 63 and 125.")] = None,
    config: Config = None,
) -> None:
    """Write the annual report, as one file that can be printed or sent."""
    from hydrowatch.figures.annual_report import annual_report
    from hydrowatch.runtime.embedded.judging import as_last_judged
    from hydrowatch.tables import replacing

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: the report is an .html file. Print that from a browser to get a PDF")
    settings = load(config, db=db)
    with open_results(settings.db) as reader:
        settings = as_last_judged(reader.database, settings)  # the limits that raised the incidents
        page = annual_report(reader.select(site or [], band or [], None, None), year, settings)
    with replacing(output) as draft:
        draft.write_text(page, "utf-8")
    say(f"Wrote the report of {year} to {output}.")
