"""Minute spectra as NetCDF, laid out like SoundCoop's hybrid millidecade files."""

import re
import time
from collections.abc import Iterator
from importlib.metadata import version
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.config.levels import LOWEST_HZ
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import DAY, MINUTE, SECOND, iso, iso_date
from hydrowatch.results.minutes import decibels, spectrum_sizes
from hydrowatch.results.reader import Reader, Row
from hydrowatch.tables.files import replacing

if TYPE_CHECKING:
    import xarray as xr

_LAST_WHOLE_HZ = 434
_BLOCK_VALUES = 500_000
_UNUSABLE = 4
_NO_SPECTRA = "{} has no spectra for those channels and times"
_FLAGS = {"ok": 1, "sensitivity-only": 2, "low-coverage": 3}

_ATTRIBUTES: dict[str, dict[str, object]] = {
    "time": {
        "standard_name": "time",
        "long_name": "start of the minute, UTC",
        "units": "seconds since 1970-01-01 00:00:00",
        "calendar": "standard",
        "coverage_content_type": "coordinate",
    },
    "frequency": {
        "standard_name": "sound_frequency",
        "long_name": "centre of the hybrid millidecade band",
        "units": "Hz",
        "bounds": "frequency_bounds",
        "coverage_content_type": "coordinate",
    },
    "psd": {
        "standard_name": "sound_intensity_in_water",
        "long_name": "one-sided mean-square sound pressure spectral density level",
        "units": "dB re 1 micropascal^2/Hz",
        "ancillary_variables": "effort quality_flag",
        "coverage_content_type": "physicalMeasurement",
    },
    "effort": {
        "long_name": "length of the data that the minute rests on",
        "units": "seconds",
        "coverage_content_type": "qualityInformation",
    },
    "quality_flag": {
        "standard_name": "quality_flag",
        "long_name": "data quality",
        "flag_values": np.array([1, 2, 3, 4], np.int8),
        "flag_meanings": "good not_evaluated questionable unusable",
        "comment": "2: calibrated by sensitivity alone. 3: too little of the minute.",
        "coverage_content_type": "qualityInformation",
    },
}


def spectra_dataset(reader: Reader) -> "xr.Dataset":
    """Load the selected minutes through a NetCDF file in memory, so that they equal an export."""
    import xarray as xr

    channels, memory = reader.keys(MinuteLevels), BytesIO()
    times_ns, sizes = np.array([tuple(row) for row in spectrum_sizes(reader, channels)] or [(0, 0)]).T
    if not sizes.any():
        raise InputError(_NO_SPECTRA.format(reader.database.name))
    with h5netcdf.File(memory, "w") as file:
        _fill(file, reader, channels, times_ns, int(sizes.max()) // 2)
    return xr.load_dataset(memory, engine="h5netcdf", decode_timedelta=False)


def write_spectra(reader: Reader, path: Path) -> int:
    """Write the selected minutes, and count them.

    ``{channel}`` and ``{date}`` in the name give a file for each, as SoundCoop keeps them.
    A file with several channels has a first dimension ``channel``.
    """
    channels = reader.keys(MinuteLevels)
    groups = [[channel] for channel in channels] if "{channel}" in str(path) else [channels]
    written, taken = 0, set()
    for group in groups:
        rows = spectrum_sizes(reader, group)
        for day, part in groupby(rows, lambda row: row.time_ns // DAY if "{date}" in str(path) else 0):
            times_ns, sizes = np.array([tuple(row) for row in part], np.int64).T
            name = str(path).replace("{date}", iso_date(day * DAY).replace("-", ""))
            name = name.replace("{channel}", re.sub(r"[^\w.-]|^\.", "_", group[0]))
            if name in taken:
                raise InputError(f"{name} would hold two channels: export {group[0]!r} by itself")
            if top_hz := int(sizes.max()) // 2:
                taken.add(name)
                with replacing(name) as draft, h5netcdf.File(draft, "w") as file:
                    written += _fill(file, reader, group, times_ns, top_hz)
    if not written:
        raise InputError(_NO_SPECTRA.format(reader.database.name))
    return written


def band_edges_hz(top_hz: int) -> NDArray[np.float64]:
    """Return the edges of the whole bands up to ``top_hz``: 1 Hz wide, then millidecades once wider."""
    whole = (np.arange(min(top_hz, _LAST_WHOLE_HZ) + 1) + 0.5).clip(LOWEST_HZ)
    return np.r_[whole, 10 ** (np.arange(2639, np.floor(1000 * np.log10(top_hz + 0.5)) + 1) / 1000)]


def to_bands(spectra: NDArray[np.float32], edges_hz: NDArray[np.float64]) -> NDArray[np.float32]:
    """Regroup (minutes, 1 Hz bands) into bands. A 1 Hz band that an edge cuts shares out its power."""
    if len(edges_hz) <= _LAST_WHOLE_HZ + 1:
        return spectra[:, : len(edges_hz) - 1]
    edges = edges_hz[_LAST_WHOLE_HZ:] - 0.5  # in columns
    cuts = np.union1d(edges, np.arange(edges[0], edges[-1]))
    pieces = 10 ** (spectra[:, cuts[:-1].astype(int)] / 10) * np.diff(cuts).astype(np.float32)
    power = np.add.reduceat(pieces, np.searchsorted(cuts, edges[:-1]), axis=1) / np.diff(edges)
    return np.hstack([spectra[:, :_LAST_WHOLE_HZ], 10 * np.log10(power, dtype=np.float32)])


def _fill(
    file: h5netcdf.File, reader: Reader, channels: list[str], times_ns: NDArray[np.int64], top_hz: int
) -> int:
    edges = band_edges_hz(top_hz)
    low, high = edges[:-1], edges[1:]
    several = len(channels) > 1
    file.dimensions = {"time": len(times_ns), "frequency": len(low), "edge": 2}
    if several:
        file.dimensions["channel"] = len(channels)
        file.create_variable(
            "channel", ("channel",), dtype=h5py.string_dtype(), data=np.array(channels, object)
        )
    file.create_variable("time", ("time",), data=times_ns / SECOND)
    centres = np.where(low < _LAST_WHOLE_HZ, high - 0.5, np.sqrt(low * high))
    file.create_variable("frequency", ("frequency",), data=centres)
    file.create_variable("frequency_bounds", ("frequency", "edge"), data=np.c_[low, high])

    block = min(len(times_ns), max(1, _BLOCK_VALUES // top_hz))
    minute = ("channel",) * several + ("time",)
    grid, chunks = (*minute, "frequency"), (1,) * several + (block, len(low))
    psd = file.create_variable("psd", grid, "f4", fillvalue=np.float32("nan"), chunks=chunks)
    flag = file.create_variable(
        "quality_flag", grid, "i1", chunks=chunks, compression="gzip", compression_opts=1
    )
    effort = file.create_variable("effort", minute, "f4")
    for name, attributes in _ATTRIBUTES.items():
        file[name].attrs.update(attributes)

    count, calibrations = 0, dict[str, None]()
    for number, channel in enumerate(channels):
        for first, size, places, rows in _blocks(reader, channel, times_ns, block):
            levels = np.full((size, top_hz), np.nan, np.float32)
            stored = decibels([row.spectrum for row in rows])[:, :top_hz]
            levels[places, : stored.shape[1]] = stored
            flags, seconds = np.full(size, _UNUSABLE, np.int8), np.zeros(size, np.float32)
            flags[places] = [_FLAGS.get(row.quality, _UNUSABLE) for row in rows]
            seconds[places] = [60 * row.coverage for row in rows]
            at = (number,) * several + (slice(first, first + size),)
            psd[at] = levels = to_bands(levels, edges)
            flag[at] = np.where(np.isnan(levels), np.int8(_UNUSABLE), flags[:, None])
            effort[at] = seconds
            count += len(rows)
            calibrations |= dict.fromkeys(epoch for row in rows for epoch in row.calibration.split())
    file.attrs.update(
        Conventions="CF-1.6, ACDD-1.3",
        title="Ocean sound levels by minute in hybrid millidecade bands",
        summary="Calibrated sound pressure spectral density of each UTC minute. No gap is filled.",
        keywords="ocean noise, passive acoustic monitoring, hydrophone, hybrid millidecade",
        instrument=", ".join(channels),
        calibration_epochs=" ".join(calibrations),
        source=f"hydrowatch {version('hydrowatch')}",
        history=f"{iso(time.time_ns())} hydrowatch export spectra",
        date_created=iso(time.time_ns()),
        time_coverage_start=iso(times_ns[0]),
        time_coverage_end=iso(times_ns[-1] + MINUTE),
        time_coverage_resolution="PT60S",
    )
    return count


def _blocks(
    reader: Reader, channel: str, times_ns: NDArray[np.int64], block: int
) -> Iterator[tuple[int, int, list[int], list[Row]]]:
    """Yield each block's place and size on the time axis, and its rows with their places in it."""
    fields = ("time_ns", "spectrum", "quality", "coverage", "calibration")
    for first in range(0, len(times_ns), block):
        wanted = times_ns[first : first + block].tolist()
        place = {time_ns: i for i, time_ns in enumerate(wanted)}
        stored = reader.between(wanted[0], wanted[-1] + 1).rows(MinuteLevels, fields, channel=channel)
        # A minute that was backfilled since the time axis was read has no place on it.
        rows = [row for row in stored if row.time_ns in place]
        yield first, len(wanted), [place[row.time_ns] for row in rows], rows
