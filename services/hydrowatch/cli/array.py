"""``hydrowatch calls locate`` and ``calls response``."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.app import Config, calls_app
from hydrowatch.cli.calls import (
    CallsFile,
    Noise,
    SavedModel,
    Sensors,
    Start,
    Table,
    Window,
    keep_apart,
    read_file,
)
from hydrowatch.cli.output import counted, say, say_table
from hydrowatch.core.errors import InputError

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings


@calls_app.command()
def locate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Detections: a row per call and sensor.")],
    output: Table,
    sensors: Sensors = None,
    start: Start = None,
    config: Config = None,
) -> None:
    """Locate calls from their bearings, or from their arrival times at four or more sensors.

    A site of three hydrophones gives each call's bearing.
    """
    from hydrowatch.core import times
    from hydrowatch.tables import table_format, write_table
    from hydrowatch.whales.locator.files import DetectionFile

    settings = _settings(config, calls_sensors=sensors)
    keep_apart([file, settings.calls.sensors], [output])
    table_format(output)
    detections = DetectionFile(file, settings, times.parse(start) if start else None)
    calls = detections.calls()
    write_table(calls, output)
    say(f"Located {counted(len(calls), 'call')} from {counted(len(detections.table), 'row')}: {output}")
    if "bearing_deg" in calls:
        say(f"{counted(calls['bearing_deg'].count(), 'call')} at a triplet got a bearing, and no position.")
    for what, count in (+detections.counts).items():
        say(f"Left out: {count:,} {what}")
    for name, label, unit in (
        ("residual_deg", "Bearing residual (three or more sensors)", "°"),
        ("residual_s", "Arrival time residual", " s"),
        ("source_level_db", "Source level", " dB re 1 µPa at 1 m"),
        ("discrepancy_db", "Discrepancy", " dB"),
    ):
        values = calls[name][(calls["sensors"] > 2) | (name != "residual_deg")].dropna()
        if len(values):
            low, middle, high = values.quantile([0.05, 0.5, 0.95])
            say(f"{label}: median {middle:.4g}{unit}, 90% from {low:.4g} to {high:.4g}")


@calls_app.command()
def response(
    file: CallsFile,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For the tables and report.html.")
    ],
    sensors: Sensors = None,
    noise: Noise = None,
    window: Window = None,
    reference_noise: Annotated[
        float | None,
        typer.Option(
            metavar="DB", help="The noise level of the behavioural correction. Default: the median."
        ),
    ] = None,
    model: SavedModel = None,
    start: Start = None,
    config: Config = None,
) -> None:
    """Find how source level and call density respond to noise and airguns, with masking removed."""
    from hydrowatch.figures import behaviour_report as report
    from hydrowatch.whales.behaviour.sites import Response
    from hydrowatch.whales.behaviour.study import Study

    settings = _settings(config, calls_sensors=sensors, calls_window=window, calls_model=model)
    inputs: list[Path | str | None] = [file, settings.calls.sensors, settings.calls.model, noise]
    keep_apart(inputs, [output / name for name in report.FILES])
    if (calls := read_file(file, settings, start)).calls.empty:
        raise InputError(f"{file}: there are no calls dated from 1971 to a year ahead")
    responses = [Response(Study(*site), time.time_ns(), reference_noise) for site in calls.surveys(noise)]
    report.write(responses, file.name, output)
    for found in responses:
        say(f"{found.study.name}: {counted(len(found.study.table), 'call')}")
        for finding in found.findings:
            say(" ".join(finding))
        say_table(
            ["response", "airguns", "range", "masking", "calls", "per dB of noise"],
            (
                (
                    row.quantity.replace("_", " "),
                    "present" if row.airguns else "absent",
                    f"{row.range_m / 1000:g} km",
                    "unmasked" if row.unmasked else "masked",
                    row.calls,
                    f"{row.slope:+.3f} ± {row.slope_se:.3f}",
                )
                for row in found.slopes.itertuples()
            ),
        )
        for note in found.notes:
            say(note)
    say(f"Wrote {', '.join(report.FILES)} to {output}")


def _settings(file: Path | None, **options: object) -> "Settings":
    from hydrowatch.core.config import load

    settings = load(file, **options)
    if not settings.calls.sensors:
        raise InputError("name the table of sensors with --sensors, or with the setting calls.sensors")
    return settings
