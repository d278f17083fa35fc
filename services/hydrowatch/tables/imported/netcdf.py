"""Levels from a NetCDF file, as SoundCoop, SanctSound, pbp and ``export spectra`` write them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name
from hydrowatch.tables.imported.bands import Floats, Parts, mean_density
from hydrowatch.tables.imported.rows import Choices, FileLevels, channel_of, spectrum_weights
from hydrowatch.tables.imported.table import table_series
from hydrowatch.tables.netcdf import open_netcdf

_BLOCK_VALUES = 2**22
_QUESTIONABLE = 3
"""Values with this quality flag or a higher one are left out."""
_MINUTE_S = 60


def read_rows(path: Path, choices: Choices, notes: list[str]) -> list[FileLevels]:
    with open_netcdf(path) as file:
        name = "psd" if "psd" in file or "sound_pressure_levels" not in file else "sound_pressure_levels"
        if not {name, "time", "frequency"} <= set(file.variables):
            raise InputError(
                f"it needs psd, time and frequency, and has {', '.join(map(str, file.variables))}"
            )
        if "db" not in (unit := str(file[name].attrs.get("units", "dB"))).lower():
            raise InputError(f"{name} is in {unit}, and must be in dB re 1 µPa²/Hz")
        if (unit := str(file["frequency"].attrs.get("units", "Hz"))).lower() not in ("hz", "hertz", "s-1"):
            raise InputError(f"frequency is in {unit}, and must be in Hz")
        hz, levels = file["frequency"].to_numpy(), file.rename({name: "psd"})
        if (hz[1:] < hz[:-1]).any():
            hz, levels = np.sort(hz), levels.sortby("frequency")
        # NCEI gives spectra and band levels one name and unit, so only their frequencies tell them apart.
        if name == "psd" or (len(hz) > 1 and np.median(hz[1:] / hz[:-1].clip(1)) < 1.2):
            return list(_series(levels, choices, notes))
        return _band_rows(levels, hz, choices, notes)


def _band_rows(file: xr.Dataset, hz: Floats, choices: Choices, notes: list[str]) -> list[FileLevels]:
    if len(hz) < 2:
        raise InputError("it has one level a time and no edges for it: import the TOL, OL or PSD file")
    prefix = "OL" if hz[1] > 1.9 * hz[0] else "TOL"
    levels = np.concatenate([block for _, block in _blocks(file, 0, notes)])
    table = pd.DataFrame(levels, _times(file), [f"{prefix}_{f:g}" for f in hz]).reset_index(names="time")
    return list(table_series(table.rename_axis("line"), choices, notes, {}))


def _times(file: xr.Dataset) -> pd.DatetimeIndex:
    times = file["time"].to_numpy()
    return pd.to_datetime(times, unit="s" if times.dtype.kind in "iuf" else None).as_unit("ns")


def _series(file: xr.Dataset, choices: Choices, notes: list[str]) -> Iterator[FileLevels]:
    if (bounds := file["frequency"].attrs.get("bounds")) in file:
        bins = Parts(*file[bounds].to_numpy().astype(float).T)
    else:
        bins = Parts.of_bins(file["frequency"].to_numpy().astype(float))
    weights, step_s = spectrum_weights(bins, choices, notes), _stated_step_s(file)
    index = pd.MultiIndex.from_arrays(
        [_times(file).asi8, range(file.sizes["time"])], names=["time_ns", "line"]
    )
    if "channel" in file.dims:
        channels = {str(name): file.isel(channel=at) for at, name in enumerate(file["channel"].to_numpy())}
    else:
        ours = str(file.attrs.get("source")).startswith("hydrowatch")
        channels = {str(file.attrs.get("instrument", "")) if ours else "": file}
    for own, part in channels.items():
        channel, levels = channel_of(channel_name(own), len(channels), choices), []
        for rows, spectra in _blocks(part, choices.min_coverage * (step_s or _MINUTE_S), notes):
            levels.append(
                pd.DataFrame({n: mean_density(spectra, w) for n, w in weights.items()}, index[rows])
            )
            if choices.keeper:
                choices.keeper.add_spectra(channel, bins, pd.DataFrame(spectra, index[rows]))
        yield FileLevels(channel, "spectra", pd.concat(levels), step_s)


def _blocks(file: xr.Dataset, least_effort_s: float, notes: list[str]) -> Iterator[tuple[slice, Floats]]:
    """Read the spectra a block of times at once, with NaN for the values that are not to be used."""
    block = max(1, _BLOCK_VALUES // file.sizes["frequency"])
    for first in range(0, file.sizes["time"] or 1, block):
        part = file.isel(time=(rows := slice(first, first + block)))
        psd = part["psd"].load()
        if "quality_flag" in part and (psd.notnull() & (bad := part["quality_flag"] >= _QUESTIONABLE)).any():
            notes.append("Values that are flagged as questionable or unusable are left out.")
            psd = psd.where(~bad)
        spectra = psd.transpose("time", "frequency").to_numpy().astype(float)
        spectra[~(np.abs(spectra) <= 300)] = np.nan  # fill values that the file does not declare
        if "effort" in part:
            spectra[~(part["effort"].to_numpy() >= least_effort_s)] = np.nan
        yield rows, spectra


def _stated_step_s(file: xr.Dataset) -> int | None:
    """Some files write a minute as P60S, without ISO 8601's T."""
    text = str(file.attrs.get("time_coverage_resolution", "")).upper()
    with suppress(ValueError):
        return round(
            pd.Timedelta(text if "T" in text or "D" in text else text.replace("P", "PT")).total_seconds()
        )
    return None
