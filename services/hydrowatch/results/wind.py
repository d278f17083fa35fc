"""A series' weekly levels with the wind's part taken off."""

import numpy as np
import pandas as pd

from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.times import week_number
from hydrowatch.noise.wind import WindCurve, calm_winds
from hydrowatch.results.reader import Reader


def above_wind(reader: Reader, channel: str, weeks: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of the period's weeks that has a P10 and wind, or none if wind explains nothing.

    The curve is fitted to all ``weeks``, which come from ``read_p10``. ``above_wind_db`` is
    ``without_wind_db`` less its mean over them.
    """
    winds = calm_winds(Reader(reader.database).read(Wind, channel=channel))
    frame = weeks[["week_ns", "p10"]].assign(wind_m_s=weeks["week_ns"].map(week_number).map(winds)).dropna()
    levels_db, winds_m_s = frame["p10"].to_numpy(float), frame["wind_m_s"].to_numpy(float)
    curve = WindCurve.fit(np.array([week_number(at) for at in frame["week_ns"]]), levels_db, winds_m_s)
    frame["wind_db"] = curve.added_db(winds_m_s) if curve else np.nan
    frame["without_wind_db"] = levels_db - frame["wind_db"]
    frame["above_wind_db"] = frame["without_wind_db"] - frame["without_wind_db"].mean()
    inside = frame["week_ns"].between(reader.start_ns, reader.end_ns, "left")
    return frame[inside].dropna().reset_index(drop=True)
