"""``analyse`` reads a file of calls, and studies the behavioural response at each of its sites."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import HOUR
from hydrowatch.whales.behaviour import results
from hydrowatch.whales.behaviour.findings import Finding, findings
from hydrowatch.whales.behaviour.study import Study
from hydrowatch.whales.distance.calls import by_site, read_calls
from hydrowatch.whales.distance.effort import plausible
from hydrowatch.whales.distance.noise import read_noise, site_noise
from hydrowatch.whales.distance.sensors import read_sensors
from hydrowatch.whales.distance.survey import Survey


class Response(NamedTuple):
    study: Study
    slopes: pd.DataFrame
    curves: pd.DataFrame
    distributions: pd.DataFrame
    density: pd.DataFrame

    @property
    def findings(self) -> list[Finding]:
        return list(findings(self.slopes))

    @property
    def notes(self) -> list[str]:
        """Say what could not be worked out, and why."""
        study, notes = self.study, []
        if not study.can_unmask:
            notes.append(f"Nothing is unmasked, for want of a localization function: {study.model}.")
        elif study.density_case(False) not in study.regressions:
            notes.append("There is no behavioural correction: too few calls without airguns.")
        elif study.airguns.any() and study.density_case(True) not in study.regressions:
            notes.append("The behavioural correction is for noise alone: too few calls with airguns.")
        if study.record is None:
            hours = len(study.windows.effort) * study.windows.length_ns / HOUR
            notes.append(
                f"Without a noise record (--noise), calls were counted only in the {hours:,.0f} hours "
                f"in which a call beyond {study.ranges_m[0] / 1000:g} km showed the noise."
            )
        return notes


def analyse(
    path: Path,
    settings: CallsSettings,
    reference_db: float | None,
    now_ns: int,
    start_ns: int | None = None,
    noise: Path | None = None,
) -> list[Response]:
    calls, arrays = read_calls(path, start_ns), read_sensors(settings.sensors)
    calls = calls[plausible(calls["time_ns"].to_numpy(), now_ns)]
    if calls.empty:
        raise InputError(f"{path}: there are no calls dated from 1971 to a year ahead")
    try:
        sites = list(by_site(calls, arrays))
    except InputError as error:
        raise InputError(f"{path} and {settings.sensors}: {error}") from None
    responses, records = [], read_noise(noise, arrays) if noise else {}
    for name, array, rows in sites:
        study = Study(name, Survey(array, settings), rows, site_noise(records, arrays, name))
        density = study.densities(now_ns, reference_db)
        for edge in ("window_end", "window_start"):
            density.insert(0, edge, pd.to_datetime(density.pop(f"{edge}_ns"), unit="ns", utc=True))
        tables = results.slopes(study), results.curves(study), results.distributions(study)
        responses.append(Response(study, *tables, density))
    return responses
