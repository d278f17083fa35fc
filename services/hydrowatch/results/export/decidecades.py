"""Decidecade bands as densities and as band levels: by minute, or by period as the EU reports them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import PERCENTILES
from hydrowatch.core.spectra import DECIDECADES
from hydrowatch.results.export.levels import minute_frames, periods_frame
from hydrowatch.results.periods import Period
from hydrowatch.results.reader import Reader

_CENTRES_HZ = {name: round((band.low_hz * band.high_hz) ** 0.5, 2) for name, band in DECIDECADES.items()}
WIDTHS_DB = {name: 10 * np.log10(band.high_hz - band.low_hz) for name, band in DECIDECADES.items()}


def by_minute(reader: Reader, unusable: bool = False) -> Iterator[pd.DataFrame]:
    for frame in minute_frames(selected_decidecades(reader), unusable):
        frame, width_db = _with_centres(frame[frame["band"] != ""])
        frame.insert(
            frame.columns.get_loc("coverage"), "band_level_db", (frame["spsdl_db"] + width_db).round(3)
        )
        yield frame


def by_period(
    reader: Reader, period: Period, min_coverage: float, above: float | None = None
) -> pd.DataFrame:
    """The mean is given in both ways. The percentiles are band levels, and so is ``above``."""
    if above is not None and not np.isfinite(above):
        raise InputError(f"{above} is not a level in dB")
    above_db = {} if above is None else {band: above - width for band, width in WIDTHS_DB.items()}
    frame, width_db = _with_centres(
        periods_frame(selected_decidecades(reader), period, min_coverage, above_db)
    )
    ranks = [f"p{rank}" for rank in PERCENTILES]
    levels = frame[["mean_db", *ranks]].add(width_db, axis=0).round(3)
    levels.columns = pd.Index([f"{name}_band_level_db" for name in ("mean", *ranks)])
    front = frame[["channel", "band", "centre_hz", period, "minutes", "coverage", "mean_db"]]
    table = front.rename(columns={"mean_db": "mean_spsdl_db"}).join(
        [levels, frame.loc[:, "approximate_minutes":]]
    )
    return table.sort_values(["channel", "centre_hz", period], ignore_index=True)


def selected_decidecades(reader: Reader) -> Reader:
    if others := [band for band in reader.bands if band not in DECIDECADES]:
        raise InputError(f"{others[0]} is not a decidecade band from 10 Hz up: name one by its centre, as 63")
    return replace(reader, bands=reader.bands or list(DECIDECADES))


def _with_centres(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return the table with each band's centre, and 10 log10 of each row's bandwidth."""
    frame = frame.copy()
    frame.insert(frame.columns.get_loc("band") + 1, "centre_hz", frame["band"].map(_CENTRES_HZ).astype(float))
    return frame, frame["band"].map(WIDTHS_DB).astype(float)
