"""The continuous noise record of a site: which sensors worked at each moment, and what noise they met."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import DEFAULT_SITE
from hydrowatch.core.times import DAY, SECOND
from hydrowatch.tables import Column, read_table
from hydrowatch.whales.columns import text
from hydrowatch.whales.distance.sensors import SensorArray, find_site

_COLUMNS = (
    Column("time", "time", aliases=("datetime", "timestamp")),
    Column("sensor", "text", aliases=("sensor_id", "station")),
    Column("noise_level_db", blanks=True, aliases=("noise_db",), low=-100, high=400),
    Column("coverage", required=False, low=0, high=1),
    *map(text, ("site", "call_types")),
)
_DEAF_DB = 12.0
"""A sensor whose noise is this far above that of the second quietest adds nothing to the array."""


@dataclass(frozen=True)
class NoiseRecord:
    """The record has a row for each step in which any sensor reported, in order of time."""

    start_ns: np.ndarray
    step_ns: int
    sensors: list[str]
    """The names of the columns, in lower case."""
    level_db: np.ndarray
    """The noise, (steps, sensors). It is NaN where it is unknown."""
    coverage: np.ndarray
    """The share of each step that each sensor recorded, (steps, sensors)."""
    call_types: np.ndarray
    """The types that each searched for, joined by semicolons, or empty for all: (steps, sensors)."""

    @classmethod
    def of(cls, rows: pd.DataFrame, step_ns: int) -> "NoiseRecord":
        """Arrange rows of ``time_ns``, ``sensor``, ``noise_level_db``, ``coverage`` and ``call_types``."""
        step, start_ns = pd.factorize(rows["time_ns"].to_numpy(np.int64), sort=True)
        written, spellings = pd.factorize(rows["sensor"])
        sensors, column = np.unique([name.lower() for name in spellings], return_inverse=True)
        tables = [np.full((len(start_ns), len(sensors)), v) for v in (np.nan, 0.0, None)]
        for table, name in zip(tables, ("noise_level_db", "coverage", "call_types"), strict=True):
            table[step, column[written]] = rows.get(name)
        return cls(start_ns, step_ns, sensors.tolist(), *tables)

    def of_type(self, call_type: str) -> "NoiseRecord":
        """Return the record without the time in which a sensor did not search for this type."""
        codes, lists = pd.factorize(self.call_types.ravel())
        searched = [not (names and call_type) or call_type in names.split(";") for names in (*lists, "")]
        return replace(self, coverage=self.coverage * np.array(searched)[codes].reshape(self.coverage.shape))

    def listening(self, array: SensorArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each step which rows of the array listened, their median noise and their mean coverage.

        A sensor listens if it is deployed, recorded at least half as much as the best one, and is not
        deafened by noise of its own. The noise is NaN where it is known for none that listened.
        """
        column = pd.Index(self.sensors).get_indexer([name.lower() for name in array.names])
        deployed = array.working(self.start_ns + self.step_ns // 2) & (column >= 0)
        coverage = self.coverage[:, column] * deployed
        works = (coverage > 0) & (coverage >= coverage.max(1, keepdims=True) / 2)
        level_db = np.where(works, self.level_db[:, column], np.nan)
        ranked = np.sort(level_db, axis=1)
        works &= ~(level_db > ranked[:, :2][:, -1:] + _DEAF_DB)
        count, steps = np.sum(works & np.isfinite(level_db), 1), np.arange(len(works))
        median_db = (ranked[steps, (count - 1) // 2] + ranked[steps, count // 2]) / 2
        return works, median_db, (coverage * works).sum(1) / np.maximum(works.sum(1), 1)

    def step_at(self, time_ns: np.ndarray) -> np.ndarray:
        """Return the row that holds each time, or -1 if none does."""
        step = np.searchsorted(self.start_ns, time_ns, "right") - 1
        return np.where(time_ns < np.r_[self.start_ns + self.step_ns, 0][step], step, -1)


def read_noise(path: Path | str, arrays: Mapping[str, SensorArray]) -> dict[str, NoiseRecord]:
    """Read a noise table into a record for each site, under the site's name in ``arrays``.

    A row stands for the step that begins at its time. Without a ``site`` column, the sensors' names tell
    the site.
    """
    table = read_table(path, _COLUMNS)
    if table.empty:
        raise InputError(f"{path}: the table has no rows")
    table["time_ns"] = table.pop("time").astype("int64")
    table["coverage"] = table["noise_level_db"].notna() * (
        table["coverage"].fillna(1.0) if "coverage" in table else 1.0
    )
    sites = _sites(path, table, arrays)
    return {str(site): _record(path, rows) for site, rows in table.groupby(sites, observed=True)}


def site_noise(
    records: Mapping[str, NoiseRecord], arrays: Mapping[str, SensorArray], site: str
) -> NoiseRecord | None:
    """Return the record of the site that calls name ``site``, if there is one."""
    return records.get(_table_name(arrays, site))


def _table_name(arrays: Mapping[str, SensorArray], site: str) -> str:
    name = find_site(arrays, site)[0]
    return name if name in arrays else DEFAULT_SITE


def _sites(path: Path | str, table: pd.DataFrame, arrays: Mapping[str, SensorArray]) -> pd.Categorical:
    pairs = table.reindex(columns=["site", "sensor"], fill_value="").groupby(["site", "sensor"], sort=False)
    names = {name: {sensor.lower() for sensor in array.names} for name, array in arrays.items()}
    found = []
    for line, site, sensor in pairs.head(1).itertuples():
        try:
            candidates = [_table_name(arrays, site)] if site else list(arrays)
        except InputError:
            raise InputError(f"{path}, line {line}: the site {site!r} is not in the sensors table") from None
        homes = [name for name in candidates if sensor.lower() in names[name]]
        if len(homes) != 1:
            cause = "is at several sites: add a column named site" if homes else "is not in the sensors table"
            raise InputError(f"{path}, line {line}: the sensor {sensor!r} {cause}")
        found += homes
    return pd.Categorical(found).take(pairs.ngroup().to_numpy())


def _record(path: Path | str, rows: pd.DataFrame) -> NoiseRecord:
    """Find the step, and move each row to the nearest start of one, since clocks differ a little."""
    gaps = {
        sensor: gap
        for sensor, times in rows.groupby("sensor")["time_ns"]
        if len(gap := np.diff(np.unique(times)))
    }
    if not gaps:
        raise InputError(f"{path}: no sensor has two rows, so the step of the record is unknown")
    every = np.concatenate(list(gaps.values()))
    step_ns = round(np.median(every[every < 1.5 * np.quantile(every, 0.1)]) / SECOND) * SECOND
    if not SECOND <= step_ns <= DAY:
        raise InputError(f"{path}: the step of the record must be from one second to one day")
    for sensor, gap in gaps.items():
        if len(gap) >= 10 and not 0.7 < (own_ns := np.quantile(gap, 0.1)) / step_ns < 1.3:
            raise InputError(
                f"{path}: the rows of {sensor} are {own_ns / SECOND:g} s apart, and others "
                f"{step_ns // SECOND} s: a site's sensors need one regular step"
            )
    time_ns = rows["time_ns"].to_numpy()
    phase_ns = int(pd.Series(time_ns % step_ns).mode().iloc[0])
    starts = (time_ns - phase_ns + step_ns // 2) // step_ns * step_ns + phase_ns
    return NoiseRecord.of(rows.assign(time_ns=starts), step_ns)
