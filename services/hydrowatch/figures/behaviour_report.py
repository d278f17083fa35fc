"""``calls response``: from a file of calls to a folder of tables and a report."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.figures import behaviour as plots
from hydrowatch.figures.figure import svg
from hydrowatch.figures.report import render
from hydrowatch.tables import replacing, write_table
from hydrowatch.whales.behaviour import results
from hydrowatch.whales.behaviour.study import Study
from hydrowatch.whales.distance.calls import by_site, read_calls
from hydrowatch.whales.distance.effort import plausible
from hydrowatch.whales.distance.model import Model
from hydrowatch.whales.distance.sensors import read_sensors
from hydrowatch.whales.distance.survey import Survey

TABLES = ("slopes", "curves", "distributions", "density")
FILES = ("report.html", *(f"{name}.csv" for name in TABLES))


class Response(NamedTuple):
    study: Study
    slopes: pd.DataFrame
    curves: pd.DataFrame
    distributions: pd.DataFrame
    density: pd.DataFrame

    @property
    def notes(self) -> list[str]:
        """What could not be worked out, and why."""
        study, notes = self.study, []
        if not isinstance(study.model, Model):
            notes.append(f"Nothing is unmasked, for want of a localization function: {study.model}.")
        if self.slopes.empty:
            notes.append("There are too few calls with source and noise levels for a regression.")
        if study.density_case(False) not in study.regressions:
            notes.append("There is no behavioural correction: too few near calls without airguns.")
        elif study.airguns.any() and study.density_case(True) not in study.regressions:
            notes.append("The behavioural correction is for noise alone: too few near calls with airguns.")
        return notes


def analyse(
    path: Path, settings: CallsSettings, reference_db: float | None, now_ns: int, start_ns: int | None = None
) -> list[Response]:
    calls, arrays = read_calls(path, start_ns), read_sensors(settings.sensors)
    calls = calls[plausible(calls["time_ns"].to_numpy(), now_ns)]
    if calls.empty:
        raise InputError(f"{path}: there are no calls dated from 1971 to a year ahead")
    try:
        sites = list(by_site(calls, arrays))
    except InputError as error:
        raise InputError(f"{path} and {settings.sensors}: {error}") from None
    responses = []
    for name, array, rows in sites:
        study = Study(name, Survey(array, settings), rows)
        density = study.densities(now_ns, reference_db)
        for edge in ("window_end", "window_start"):
            density.insert(0, edge, pd.to_datetime(density.pop(f"{edge}_ns"), unit="ns", utc=True))
        tables = results.slopes(study), results.curves(study), results.distributions(study)
        responses.append(Response(study, *tables, density))
    return responses


def write(responses: list[Response], source: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in TABLES:
        tables = {response.study.name: getattr(response, name) for response in responses}
        write_table(pd.concat(tables, names=["site"]).reset_index("site"), folder / f"{name}.csv")
    page = render(
        "response.html", title=f"Behavioural response: {source}", sites=list(map(_section, responses))
    )
    with replacing(folder / "report.html") as draft:
        draft.write_text(page, "utf-8")


def _section(response: Response) -> dict[str, object]:
    study, curves = response.study, response.curves
    density, source = (curves[curves["quantity"] == name] for name in ("log_density", "source_level"))
    distributions = [
        (
            range_m,
            svg(
                partial(plots.draw_distributions, cells=cells, floor_db=study.floor_db),
                "Source and noise levels",
                (9, 5.5),
            ),
        )
        for range_m, cells in response.distributions.groupby("range_m")
    ]
    levels = [
        (
            airguns,
            svg(
                partial(plots.draw_source_levels, curves=own),
                "Source level by noise",
                (9, 7 if airguns else 5),
            ),
        )
        for airguns, own in source.groupby("airguns")
    ]
    return {
        "name": study.name,
        "calls": len(study.table),
        "floor_db": study.floor_db,
        "notes": response.notes,
        "slopes": list(response.slopes.itertuples()),
        "density": len(density)
        and svg(partial(plots.draw_call_density, curves=density), "Call density by noise"),
        "distributions": distributions,
        "levels": levels,
        "windows": svg(partial(plots.draw_corrections, table=response.density), "Call density by window"),
    }
