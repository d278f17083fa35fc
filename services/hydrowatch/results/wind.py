"""A series' weekly levels with the wind's part taken off."""

import numpy as np
import pandas as pd

from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.times import week_number
from hydrowatch.noise.wind import WindCurve, calm_winds
from hydrowatch.results.reader import Reader
from hydrowatch.results.trend import hampel


def above_wind(reader: Reader, channel: str, weeks: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of the period's weeks that has a P10 and wind, or none if wind explains nothing.

    The curve is fitted to all ``weeks``, which come from ``by_sensor``. ``above_wind_db`` is
    ``without_wind_db`` less its mean for that sensor and calendar month, which needs two years.
    """
    winds = calm_winds(Reader(reader.database).read(Wind, channel=channel))
    frame = weeks.assign(wind_m_s=weeks["week_ns"].map(week_number).map(winds)).dropna()
    levels_db, winds_m_s = frame["p10"].to_numpy(float), frame["wind_m_s"].to_numpy(float)
    curve = WindCurve.fit(np.array([week_number(at) for at in frame["week_ns"]]), levels_db, winds_m_s)
    frame["wind_db"] = curve.added_db(winds_m_s) if curve else np.nan
    frame["without_wind_db"] = levels_db - frame["wind_db"]
    calmed_db, dates = hampel(frame["without_wind_db"], frame["sensor"]), pd.to_datetime(frame["week_ns"]).dt
    alike = [frame["sensor"], dates.month]
    compared = dates.year.groupby(alike).transform("nunique") > 1
    frame["above_wind_db"] = (calmed_db - calmed_db.groupby(alike).transform("mean")).where(compared)
    inside = frame["week_ns"].between(reader.start_ns, reader.end_ns, "left")
    return frame[inside].dropna().reset_index(drop=True)
