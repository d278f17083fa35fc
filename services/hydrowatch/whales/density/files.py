"""This module estimates call density from a file of calls, as the call service does from a topic."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.whales.density.table import public_table, records
from hydrowatch.whales.distance import survey as kinds
from hydrowatch.whales.distance.calls import CONTENT, by_site, read_calls
from hydrowatch.whales.distance.density import Densities
from hydrowatch.whales.distance.effort import plausible
from hydrowatch.whales.distance.noise import NoiseRecord, read_noise, site_noise
from hydrowatch.whales.distance.sensors import SensorArray, read_sensors
from hydrowatch.whales.distance.site import FittedSite, fit_types
from hydrowatch.whales.distance.survey import Survey

log = logging.getLogger(__name__)

_LEFT_OUT = {
    kinds.UNDER_FLOOR: "under the SLNR floor",
    kinds.OUT_OF_RANGE: "beyond the greatest range, or on land",
    kinds.OUT_OF_BAND: "outside the frequency band",
    kinds.NO_POSITION: "without a position",
    kinds.NO_EFFORT: "at times when too few sensors worked",
}


def left_out(site: FittedSite) -> Counter[str]:
    """Count the calls that are in no density, by the reason."""
    return +Counter({why: int(np.sum(site.calls.kind == kind)) for kind, why in _LEFT_OUT.items()})


class CallFile:
    def __init__(self, path: Path, settings: CallsSettings, now_ns: int, start_ns: int | None = None) -> None:
        self._path, self._settings = path, settings
        self._arrays = read_sensors(settings.sensors) if settings.sensors else {}
        calls = read_calls(path, start_ns)
        dated = plausible(calls["time_ns"].to_numpy(), now_ns)
        self.skipped = +Counter(
            {
                "repeated": calls.attrs["repeats"],
                "dated before 1971 or over a year ahead": int((~dated).sum()),
            }
        )
        self.calls = calls if dated.all() else calls[dated]

    def surveys(self, noise: Path | None) -> Iterator[tuple[str, Survey, pd.DataFrame, NoiseRecord | None]]:
        """Yield each site's name, survey, calls and noise. A file without calls gives every known site."""
        if not self._arrays:
            raise InputError("name the table of sensors with --sensors, or with the setting calls.sensors")
        groups = self._by_site() or [(name, array, self.calls) for name, array in self._arrays.items()]
        records = read_noise(noise, self._arrays) if noise else {}
        for name, array, calls in groups:
            if not (record := site_noise(records, self._arrays, name)) and noise:
                log.warning("%s has no rows for %r, so the sensors table gives its effort", noise, name)
            yield name, Survey(array, self._settings), calls, record

    def sites(self, noise: Path | None = None) -> list[FittedSite]:
        """Fit each site and type of call."""
        return [site for survey in self.surveys(noise) for site in fit_types(*survey)]

    def messages(self) -> Iterator[LocalizedCall]:
        """Return the calls as messages in time order. Sites are spelt as in any sensors table."""
        calls = self.calls.astype({"site": "str"})
        for name, _, rows in self._by_site() if self._arrays else []:
            calls.loc[rows.index, "site"] = name
        content = pd.util.hash_pandas_object(calls.reindex(columns=CONTENT) + 0.0, index=False).astype("str")
        calls["id"] = calls["id"].mask(calls["id"] == "", content) if "id" in calls else content
        for name in calls.columns.intersection(["site", "id", "call_type"]):
            if (wrong := (calls[name].str.len() > 200) | calls[name].str.contains("\0", regex=False)).any():
                raise InputError(
                    f"{self._path}, line {wrong.idxmax()}: the {name} is not text of 1 to 200 letters"
                )
        return (LocalizedCall(**fields) for fields in records(calls.sort_values("time_ns", kind="stable")))

    def _by_site(self) -> list[tuple[str, SensorArray, pd.DataFrame]]:
        try:
            return list(by_site(self.calls, self._arrays))
        except InputError as error:
            raise InputError(f"{self._path} and {self._settings.sensors}: {error}") from None


def windows_table(found: Iterable[Densities]) -> pd.DataFrame:
    """Join the windows of several sites and types of call into the public density table."""
    return _joined((own, own.windows) for own in found)


def slnr_table(found: Iterable[Densities]) -> pd.DataFrame:
    """Return a table with one row for each window and SLNR bin that has calls."""
    edges = ["window_start_ns", "window_end_ns"]
    return _joined(
        (own, own.windows[edges].join(own.by_slnr().set_index("window"), how="inner")) for own in found
    )


def _joined(tables: Iterable[tuple[Densities, pd.DataFrame]]) -> pd.DataFrame:
    rows = pd.concat(table.assign(call_type=own.site.call_type, site=own.site.name) for own, table in tables)
    return public_table(rows[["site", *rows.columns[:-1]]])
