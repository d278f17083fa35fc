"""``calls response`` writes its results to a folder, as tables and a report."""

from pathlib import Path

import pandas as pd

from hydrowatch.core.times import MINUTE
from hydrowatch.figures import behaviour as plots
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
    study, curves, cells, windows = response.study, response.curves, response.distributions, response.density
    density, source = (curves[curves["quantity"] == name] for name in ("log_density", "source_level"))
    widest = cells[cells["range_m"] == cells["range_m"].max()]
    return {
        "name": study.name,
        "calls": len(study.table),
        "findings": response.findings,
        "notes": response.notes,
        "floor_db": study.floor_db,
        "near_m": study.ranges_m[0],
        "window_minutes": study.windows.length_ns / MINUTE,
        "reference_db": next(iter(windows["reference_noise_db"].dropna()), None),
        "airguns": study.airguns.any(),
        "slopes": list(response.slopes.itertuples()),
        "levels": [(airguns, plots.source_charts(own)) for airguns, own in source.groupby("airguns")],
        "distributions": [
            (range_m, plots.distribution_charts(own, study.floor_db))
            for range_m, own in widest.groupby("range_m")
        ],
        "density": plots.density_charts(density),
        "windows": len(windows) and plots.corrections_chart(windows),
    }
