"""``export``: stored results as files."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hydrowatch.cli.app import Config, Db, app
from hydrowatch.cli.output import counted, say
from hydrowatch.core.errors import InputError

Table = Literal[
    "levels", "weekly", "forecast", "alerts", "density", "spectra",
    "baselines", "calls", "detections", "exposure", "health", "dead-letters",
    "rates", "bearings", "noise", "incidents", "events", "decidecades",
]  # fmt: skip


@app.command()
def export(
    table: Annotated[Table, typer.Argument(case_sensitive=False)],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help=".csv, .tsv, .parquet or .jsonl; .nc for spectra; .txt for Raven."
        ),
    ],
    db: Db = None,
    channel: Annotated[
        list[str] | None, typer.Option("--channel", "--site", help="A name, or a pattern with *. Repeatable.")
    ] = None,
    band: Annotated[
        list[str] | None, typer.Option(help="Such as 10-40, or 63 for that decidecade. Repeatable.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="From this UTC time on.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Up to, not including, this.")
    ] = None,
    unusable: Annotated[
        bool, typer.Option("--all", help="levels, decidecades, spectra: unusable minutes too.")
    ] = False,
    period: Annotated[
        Literal["day", "week", "month", "year"] | None,
        typer.Option(help="weekly, decidecades: percentiles and means by this period."),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE|FILE", help="NetCDF: a global attribute, or a YAML file. Repeatable."
        ),
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="rates: such as 15min or 1d. Default: 1h.")
    ] = None,
    config: Config = None,
) -> None:
    """Write stored results to a file, in the format of its extension."""
    from hydrowatch.core.config import load
    from hydrowatch.results.reader import Reader

    settings = load(config, db=db)
    netcdf = table == "spectra" and output.suffix.lower() in (".nc", ".nc4")
    if period and table not in ("weekly", "decidecades"):
        raise InputError("--period goes with `export weekly` and `export decidecades`")
    if attribute and not netcdf:
        raise InputError("--attribute goes with `export spectra` to a .nc file")
    if window and table != "rates":
        raise InputError("--window goes with `export rates`")
    with Reader.open(settings.db) as everything:
        reader = everything.select(channel or [], band or [], start, end)
        if netcdf:
            from hydrowatch.results.export.attributes import read_attributes
            from hydrowatch.results.export.netcdf import write_spectra

            minutes = write_spectra(reader, output, read_attributes(attribute or []))
            say(f"Wrote {counted(minutes, 'minute')} to {output}.")
            return
        from hydrowatch.results.export import decidecades, imported, levels, rates, tables
        from hydrowatch.tables import write_table

        if table == "levels":
            frames = imported.level_frames(reader, unusable)
        elif table == "weekly":
            frames = levels.percentiles_frame(reader, period or "week", settings.percentiles.min_coverage)
        elif table == "decidecades" and period:
            frames = decidecades.by_period(reader, period, settings.percentiles.min_coverage)
        elif table == "decidecades":
            frames = decidecades.by_minute(reader, unusable)
        elif table == "spectra":
            from hydrowatch.results.export.spectra import spectra_frames

            frames = spectra_frames(reader, unusable)
        elif table == "rates":
            frames = rates.rates(reader, window or "1h")
        elif table == "detections":
            frames = tables.detections(reader, for_raven=output.suffix.lower() == ".txt")
        else:
            frames = tables.frames(table, reader)
        say(f"Wrote {counted(write_table(frames, output), 'row')} to {output}.")
