"""``calls locate`` turns a table of detections into a table of localized calls."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import asdict

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import DEFAULT_SITE
from hydrowatch.tables import Column
from hydrowatch.tables.raven import read_selections
from hydrowatch.whales.columns import DETECTION, level, text
from hydrowatch.whales.distance.sensors import find_site, read_sensors
from hydrowatch.whales.locator import echoes
from hydrowatch.whales.locator.arrivals import ARRIVAL, MEASURES, Arrivals, Plane
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.fixes import Fix, locate
from hydrowatch.whales.locator.matching import Matcher
from hydrowatch.whales.review.files import WORDS

MAX_AT_ONCE = 1000
"""One call, or one minute of a site, may have at most this many detections."""
_LABELS = ("site", "kind", "call_type", "verdict")
_COLUMNS = (
    Column("sensor", "text", blanks=True, aliases=("sensor_id", "station")),
    *(text("id", "selection"), text("call", "call_id"), *map(text, _LABELS)),
    *(*DETECTION, level("sel_db"), level("background_db")),
    Column("bearing_error_deg", required=False, low=0, high=180),
    Column("partial", required=False, low=0, high=1),
)
_CALL_FIELDS = (
    *("x_m", "y_m", "lat", "lon", "source_level_db", "received_level_db", "noise_level_db"),
    *("low_hz", "high_hz", "duration_s", "csel_db", "uncertainty_m", "discrepancy_db"),
)


class DetectionFile:
    """The ``call`` column says which rows belong together. Without it, the rows are matched by time."""

    def __init__(self, path: Path, settings: Settings, start_ns: int | None = None) -> None:
        self._path, self._settings = path, settings
        self._arrays = read_sensors(settings.calls.sensors)
        table = read_selections(path, _COLUMNS, start_ns).drop(columns="id", errors="ignore")
        self._dated, self._named = "time" in table, "call" in table
        if len(table) and not (self._dated or self._named):
            raise InputError(
                f"{path}: it needs a column named time, or one named call that groups the rows. "
                "For a Raven table in seconds, give --start"
            )
        if len(table) and not (self._dated or "bearing_deg" in table):
            raise InputError(f"{path}: it needs a column named bearing_deg, or one named time")
        if (unnamed := table["sensor"] == "").any():
            raise InputError(f"{path}, line {unnamed.idxmax()}: sensor has no value")
        if "duration_s" in table:
            table["duration_s"] = table["duration_s"].clip(upper=600)
        table["time_ns"] = table.pop("time").astype("int64") if self._dated else 0
        table = table.assign(**{name: "" for name in _LABELS if name not in table})
        table["site"], table["kind"] = table["site"].replace("", DEFAULT_SITE), table["kind"].str.lower()
        distinct = table.drop_duplicates()
        self.table = distinct[distinct["verdict"].str.lower().map(WORDS) != "false"]
        self.counts = Counter({"repeated rows": len(table) - len(distinct)})
        self.counts["rejected detections"] = len(distinct) - len(self.table)

    def calls(self) -> pd.DataFrame:
        """Return the calls in order of time, or in the file's order if it has no times."""
        rows = [row for site, table in self._sites() for row in self._locate(site, table)]
        types = {"site": "str", "id": "str", "time_ns": "int64", **dict.fromkeys(_CALL_FIELDS, "float64")}
        types |= {"sensors": "int64", "residual_deg": "float64", "residual_s": "float64", "wild": "int64"}
        if any(row.get("call_type") for row in rows):
            types["call_type"] = "str"
        if any("bearing_deg" in row for row in rows):
            types |= {"bearing_deg": "float64", "bearing_error_deg": "float64"}
        calls = pd.DataFrame(rows, columns=list(types)).astype(types).rename(columns={"time_ns": "time"})
        calls["time"] = pd.to_datetime(
            calls["time"].where(np.full(len(calls), self._dated)), unit="ns", utc=True
        )
        unused = [name for name in ("x_m", "y_m", "lat", "lon") if len(calls) and calls[name].isna().all()]
        return calls.drop(columns=unused).sort_values("time", kind="stable")

    def _sites(self) -> Iterator[tuple[Plane, pd.DataFrame]]:
        try:
            found = {written: find_site(self._arrays, written) for written in self.table["site"].unique()}
        except InputError as error:
            raise InputError(f"{self._path} and {self._settings.calls.sensors}: {error}") from None
        names = self.table["site"].map({written: name for written, (name, _) in found.items()})
        for name, array in sorted(dict(found.values()).items()):
            yield Plane(name, array, self._settings), self.table[names == name]

    def _locate(self, site: Plane, table: pd.DataFrame) -> Iterator[dict[str, object]]:
        airgun = table["kind"] == "airgun"
        pulses = table[airgun].reindex(columns=["sensor", "time_ns", "sel_db"]).dropna()
        exposure = Exposure(pulses.itertuples(index=False, name=None))
        table = table[~airgun].sort_values(["time_ns", "sensor"] if self._dated else "time_ns", kind="stable")
        table = table.assign(row=self._rows(site, table))
        self.counts["detections outside their sensor's working periods"] += int((table["row"] < 0).sum())
        table = table[table["row"] >= 0]
        columns = table.reindex(columns=["time_ns", "row", *MEASURES])
        rows = columns.to_records(index=False).astype(ARRIVAL).view(np.ndarray)
        arrivals = Arrivals(site, rows, table["call_type"].tolist())
        for name, fix in (self._grouped if self._named else self._matched)(table, arrivals):
            row = asdict(fix.message(exposure)) | {"sensors": len(fix.members), "wild": fix.wild}
            if not fix.direction:
                residual = round(float(np.sqrt(np.mean(fix.residuals**2))), 4 if fix.timed else 2)
                row["residual_s" if fix.timed else "residual_deg"] = residual
            yield row | {"id": name or row["id"]}

    def _rows(self, site: Plane, table: pd.DataFrame) -> np.ndarray:
        known = [name.lower() for name in site.array.names]
        sensors = table["sensor"].str.lower()
        if (unknown := ~sensors.isin(known)).any():
            line = unknown.idxmax()
            raise InputError(
                f"{self._path}, line {line}: the sensor {table['sensor'][line]!r} "
                f"is not in {self._settings.calls.sensors}"
            )
        if self._dated:
            return site.rows(sensors, table["time_ns"].to_numpy())
        if len(set(zip(known, site.places, strict=True))) > len(set(known)):
            raise InputError(f"{self._path}: the sensors have moved, so the detections need a time")
        return sensors.map(known.index).to_numpy(int)

    def _matched(self, table: pd.DataFrame, arrivals: Arrivals) -> Iterator[tuple[str, Fix]]:
        self._limit(table, table["time_ns"] // (60 * 10**9), "in one minute")
        matcher = Matcher(arrivals, echoes.repeating(arrivals.table))
        unmatched = len(table)
        for fix in matcher.fixes():
            unmatched -= len(fix.members) + fix.wild
            yield "", fix
        self.counts["echoes"] += int(matcher.is_echo.sum())
        self.counts["detections matched with no other"] += unmatched - int(matcher.is_echo.sum())

    def _grouped(self, table: pd.DataFrame, arrivals: Arrivals) -> Iterator[tuple[str, Fix]]:
        if (unnamed := table["call"] == "").any():
            raise InputError(f"{self._path}, line {unnamed.idxmax()}: call has no value")
        self._limit(table, table["call"], "of one call")
        if (twice := table.duplicated(["call", "row"])).any():
            raise InputError(f"{self._path}, line {twice.idxmax()}: the sensor is listed twice for this call")
        for name, members in table.groupby("call", sort=False).indices.items():
            if fix := locate(arrivals, members, undated=not self._dated):
                yield name, fix
            else:
                self.counts["calls without a fix"] += 1

    def _limit(self, table: pd.DataFrame, groups: pd.Series, where: str) -> None:
        if (over := table.groupby(groups).cumcount() >= MAX_AT_ONCE).any():
            raise InputError(f"{self._path}, line {over.idxmax()}: over {MAX_AT_ONCE} detections {where}")
