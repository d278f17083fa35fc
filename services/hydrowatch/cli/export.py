"""``export``: stored results as files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hydrowatch.cli.app import Config, Db, From, To, app, open_results
from hydrowatch.cli.output import counted, say
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.names import band_order, matches
from hydrowatch.core.times import iso_date

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader

TABLES = {
    "levels": "each minute's level in each band, and imported rows",
    "decidecades": "decidecade levels by minute, or by --period",
    "spectra": "each minute's spectrum, as a table or as NetCDF",
    "weekly": "percentiles of each week, or of each --period",
    "trend": "each series' trend in dB a decade, with its uncertainty",
    "ices": "decidecade levels in ICES's HDF5 layout",
    "forecast": "each week's P10 beside what was expected",
    "baselines": "the models behind those forecasts",
    "incidents": "one row for each event at a site",
    "alerts": "one row for each series that an event reached",
    "events": "the operator's log",
    "detections": "each call and airgun pulse; .txt is for Raven",
    "rates": "calls per hour of each type on each sensor",
    "presence": "the days and hours with calls",
    "chorus": "each day's fin and blue whale song, from the spectra",
    "bearings": "the direction of each call from a triplet",
    "calls": "the calls that were located",
    "density": "call density by window",
    "noise": "each sensor's noise and effort, for `calls density`",
    "exposure": "cumulative exposure to airgun pulses",
    "health": "the state and counts of each stream",
    "dead-letters": "input that could not be used, with the reason",
}
"""Each export, with its line of help."""
_LISTING = "\b\nTABLE is one of:\n" + "\n".join(f"  {name:13} {words}" for name, words in TABLES.items())


@app.command(help=f"Write stored results to a file, in the format of its extension.\n\n{_LISTING}")
def export(
    table: str,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help=".csv, .tsv, .parquet, .jsonl; .nc for spectra; .h5 for ices; .txt for Raven.",
        ),
    ],
    db: Db = None,
    channel: Annotated[
        list[str] | None, typer.Option("--channel", "--site", help="A name, or a pattern with *. Repeatable.")
    ] = None,
    band: Annotated[
        list[str] | None, typer.Option(help="Such as 10-40, or 63 for that decidecade. Repeatable.")
    ] = None,
    start: From = None,
    end: To = None,
    unusable: Annotated[
        bool, typer.Option("--all", help="levels, decidecades, spectra: unusable minutes too.")
    ] = False,
    period: Annotated[
        Literal["day", "week", "month", "quarter", "year"] | None,
        typer.Option(help="weekly, decidecades: percentiles and means by this period."),
    ] = None,
    above: Annotated[
        float | None,
        typer.Option(metavar="DB", help="decidecades: add the share of time over this band level."),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE|FILE", help="NetCDF, ices: an attribute, or a YAML file. Repeatable."
        ),
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="rates: such as 15min or 1d. Default: 1h.")
    ] = None,
    config: Config = None,
) -> None:

    if (table := table.lower()) not in TABLES:
        raise InputError(f"there is no table {table!r}: choose from {', '.join(TABLES)}")
    settings = load(config, db=db)
    netcdf = table == "spectra" and output.suffix.lower() in (".nc", ".nc4")
    if period and table not in ("weekly", "decidecades"):
        raise InputError("--period goes with `export weekly` and `export decidecades`")
    if above is not None and table != "decidecades":
        raise InputError("--above goes with `export decidecades`")
    if attribute and not netcdf and table != "ices":
        raise InputError("--attribute goes with `export ices`, and with `export spectra` to a .nc file")
    if not netcdf and any(field in str(output) for field in ("{channel}", "{date}")):
        raise InputError("{channel} and {date} in the name go with `export spectra` to a .nc file")
    if window and table != "rates":
        raise InputError("--window goes with `export rates`")
    with open_results(settings.db) as everything:
        reader = everything.select(channel or [], band or [], start, end)
        if table in ("levels", "decidecades", "spectra") and not period and above is None:
            _say_pruned(reader)
        if table == "ices":
            from hydrowatch.results.export.attributes import read_attributes
            from hydrowatch.results.export.ices import write_ices

            rows = write_ices(reader, output, read_attributes(attribute or []))
            say(f"Wrote {counted(rows, 'row')} to {output}.")
            say("note: It follows ICES's layout of March 2020. ICES itself has not checked it.", err=True)
            return
        if netcdf:
            from hydrowatch.results.export.attributes import read_attributes
            from hydrowatch.results.export.netcdf import write_spectra

            files = write_spectra(reader, output, read_attributes(attribute or []))
            where = next(iter(files)) if len(files) == 1 else f"{len(files):,} files, from {min(files)} on"
            say(f"Wrote {counted(sum(files.values()), 'minute')} to {where}.")
            return
        from hydrowatch.results.export import tables
        from hydrowatch.results.periods import not_comparable
        from hydrowatch.tables import write_table

        options: dict[str, Any] = {"unusable": unusable, "period": period, "above": above, "window": window}
        frames = tables.frames(table, reader, settings, for_raven=output.suffix.lower() == ".txt", **options)
        rows = write_table(frames, output)
        say(f"Wrote {counted(rows, 'row')} to {output}.")
        if caution := not_comparable(getattr(frames, "averaging", [])):
            say(f"note: {caution} See the column `averaging`.", err=True)
        if not rows and (period or above is not None):
            say(
                "note: No period of this selection has minute, hourly or daily levels in these bands.",
                err=True,
            )
        elif not rows and table == "decidecades":
            say("note: Without --period, this table has only measured minutes.", err=True)
        if not rows and table == "chorus":
            say("note: No spectrum of this selection holds a song's band and both its sides.", err=True)
        if not rows and table in ("levels", "weekly", "forecast", "baselines", "alerts", "trend"):
            _say_unknown_bands(everything, reader.bands, from_spectra=table in ("levels", "weekly", "trend"))


def _say_pruned(reader: "Reader") -> None:
    from hydrowatch.results.minutes import pruned_before

    for channel in replace(reader, patterns=()).keys(MinuteLevels):
        if matches(channel, reader.patterns or "*") and (first_ns := pruned_before(reader, channel)):
            say(
                f"note: The minutes of {channel} before {iso_date(first_ns)} were pruned, and are left out.",
                err=True,
            )


def _say_unknown_bands(reader: "Reader", bands: Sequence[str], from_spectra: bool) -> None:
    from hydrowatch.core.spectra import DECIDECADES

    stored = sorted({week.band for week in reader.newest(WeeklyLevels)}, key=band_order)
    for band in bands:
        if stored and band not in stored and not (from_spectra and band in DECIDECADES):
            advice = " Only the decidecades in levels.decidecades get a baseline." * (band in DECIDECADES)
            say(f"note: No series has the band {band}. The bands are {', '.join(stored)}.{advice}", err=True)
