"""``calls response`` writes its results to a folder, as tables and a report."""

from functools import partial
from pathlib import Path

import pandas as pd

from hydrowatch.figures import behaviour as plots
from hydrowatch.figures.figure import svg
from hydrowatch.figures.report import render
from hydrowatch.tables import replacing, write_table
from hydrowatch.whales.behaviour.sites import Response

TABLES = ("slopes", "curves", "distributions", "density")
FILES = ("report.html", *(f"{name}.csv" for name in TABLES))


def write(responses: list[Response], source: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in TABLES:
        tables = {response.study.name: getattr(response, name) for response in responses}
        write_table(pd.concat(tables, names=["site"]).reset_index("site"), folder / f"{name}.csv")
    page = render(
        "behaviour.html", title=f"Behavioural response: {source}", sites=list(map(_section, responses))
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
