"""``hydrowatch calls density``, ``calls fit`` and ``calls publish``."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.app import Config, Db, Kafka, calls_app
from hydrowatch.cli.output import say
from hydrowatch.core.errors import InputError

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings
    from hydrowatch.whales.density.files import CallFile
    from hydrowatch.whales.distance.density import Densities
    from hydrowatch.whales.distance.site import FittedSite

CallsFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="Localized calls: CSV, Parquet or a Raven table.")
]
Sensors = Annotated[
    str | None, typer.Option("--sensors", metavar="FILE", help="The sensors' positions and working periods.")
]
Noise = Annotated[
    Path | None, typer.Option("--noise", metavar="FILE", help="The sensors' continuous noise record.")
]
Land = Annotated[
    str | None,
    typer.Option("--land", metavar="FILE", help="Land to leave out: GeoJSON, or a table of corners."),
]
Window = Annotated[
    str | None, typer.Option("--window", metavar="LENGTH", help="Such as 10min, 6h, 7d or 90d. Default: 1d.")
]
Start = Annotated[
    str | None,
    typer.Option("--start", metavar="TIME", help="The recording's start, for a Raven table in seconds."),
]
Table = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="CSV, TSV, Parquet or JSONL.")]
SavedModel = Annotated[
    str | None, typer.Option("--model", metavar="FILE", help="A model saved by `calls fit`.")
]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", help="Also write a report, in HTML.")
]


@calls_app.command()
def density(
    file: CallsFile,
    output: Table,
    sensors: Sensors = None,
    noise: Noise = None,
    land: Land = None,
    window: Window = None,
    origin: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start a window here, as on a season's first day.")
    ] = None,
    model: SavedModel = None,
    by_slnr: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each SLNR bin's part.")
    ] = None,
    report: Report = None,
    start: Start = None,
    config: Config = None,
) -> None:
    """Estimate call density per window, corrected for noise masking."""
    from hydrowatch.core.config import load
    from hydrowatch.tables import table_format, write_table
    from hydrowatch.whales.density.files import slnr_table, windows_table

    settings = load(
        config,
        calls_sensors=sensors,
        calls_window=window,
        calls_window_origin=origin,
        calls_model=model,
        calls_land=land,
    )
    keep_apart(
        [file, noise, settings.calls.land, settings.calls.sensors, settings.calls.model],
        [output, by_slnr, report],
    )
    for path in filter(None, (output, by_slnr)):
        table_format(path)
    found = [site.densities(time.time_ns()) for site in read_file(file, settings, start).sites(noise)]
    rows = write_table(windows_table(found), output)
    if by_slnr:
        write_table(slnr_table(found), by_slnr)
    for own in found:
        _describe(own.site)
        _count(f"{own.site.label}: windows", Counter(own.windows["status"].value_counts().to_dict()))
    _report(report, file, found)
    say(f"Wrote {rows:,} windows to {output}")


@calls_app.command()
def fit(
    file: CallsFile,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The model, in JSON.")],
    sensors: Sensors = None,
    noise: Noise = None,
    land: Land = None,
    report: Report = None,
    start: Start = None,
    config: Config = None,
) -> None:
    """Fit the localization function and the source levels, and save them for reuse."""
    from hydrowatch.core.config import load
    from hydrowatch.whales.density.summary import bins_table
    from hydrowatch.whales.distance.model import MappedModel, Model
    from hydrowatch.whales.distance.saved import save_models

    settings = load(config, calls_sensors=sensors, calls_model="", calls_land=land)
    keep_apart([file, noise, settings.calls.land, settings.calls.sensors], [output, report])
    sites = read_file(file, settings, start).sites(noise)
    models: dict[str, dict[str, Model]] = {}
    for site in sites:
        _describe(site)
        if isinstance(site.mapped, MappedModel):
            models.setdefault(site.name, {})[site.call_type] = site.mapped.model
            table = bins_table(site, site.mapped)
            typer.echo(table.to_string(index=False, float_format="{:.5g}".format, na_rep="-"))
    if not models:
        raise InputError(f"{file}: no model: " + "; ".join(f"{site.label}: {site.model}" for site in sites))
    save_models(models, output)
    _report(report, file, [site.densities(time.time_ns()) for site in sites if report])
    say(f"Wrote the model of {', '.join(models)} to {output}")


@calls_app.command()
def publish(
    file: CallsFile,
    db: Db = None,
    kafka: Kafka = None,
    sensors: Sensors = None,
    window: Window = None,
    start: Start = None,
    config: Config = None,
) -> None:
    """Give a file of calls to the call service, on Kafka or in a database. Repeats count once.

    A service that is already running keeps its own sensors and window.
    """
    from hydrowatch.core.config import load
    from hydrowatch.core.messages.stream import DeadLetter
    from hydrowatch.runtime.deliver import deliver

    settings = load(config, db=db, kafka_servers=kafka, calls_sensors=sensors, calls_window=window)
    calls = list(read_file(file, settings, start).messages())
    delivery = deliver(settings, calls)
    say(f"{len(calls):,} calls {delivery.route}")
    for reason, count in Counter(m.reason for m in delivery.results if isinstance(m, DeadLetter)).items():
        say(f"warning: {reason}" + f" ({count:,} times)" * (count > 1), err=True)


def read_file(file: Path, settings: "Settings", start: str | None) -> "CallFile":
    from hydrowatch.core import times
    from hydrowatch.whales.density.files import CallFile

    calls = CallFile(file, settings.calls, time.time_ns(), times.parse(start) if start else None)
    _count(f"{file}: rows skipped", calls.skipped)
    return calls


def keep_apart(inputs: Sequence[Path | str | None], outputs: list[Path | None]) -> None:
    """Refuse an output that is also an input, or another output."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten")
        taken.add(path.resolve())


def _describe(site: "FittedSite") -> None:
    from hydrowatch.whales.density.files import left_out

    model = site.model
    fitted = (
        f"no model, so the near-range estimate stands: {model}"
        if isinstance(model, Exception)
        else f"model: {model.description}"
    )
    say(f"{site.label}: {len(site.calls.kind):,} calls; {fitted}")
    _count(f"{site.label}: calls left out", left_out(site))


def _count(what: str, counts: Counter[str]) -> None:
    if counts:
        say(f"{what}: " + ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))


def _report(path: Path | None, source: Path, found: "list[Densities]") -> None:
    if path:
        from hydrowatch.figures.density_report import report_html
        from hydrowatch.tables import replacing

        with replacing(path) as draft:
            draft.write_text(report_html(source.name, found), "utf-8")
