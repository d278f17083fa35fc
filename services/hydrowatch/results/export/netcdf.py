"""Minute spectra as NetCDF, laid out like SoundCoop's hybrid millidecade files."""

import re
import time
from collections.abc import Iterator
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import Position
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.spectra import band_centres_hz, band_edges_hz, unpack
from hydrowatch.core.times import DAY, MINUTE, SECOND, iso, iso_date
from hydrowatch.results.export.attributes import Attributes, geospatial
from hydrowatch.results.minutes import spectrum_widths
from hydrowatch.results.reader import Reader, Row
from hydrowatch.tables.files import replacing

if TYPE_CHECKING:
    import xarray as xr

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
        "standard_name": "sound_pressure_level_in_water",  # CF has none for a density, and pypam needs one
        "long_name": "one-sided mean-square sound pressure spectral density level re 1 micropascal^2/Hz",
        "units": "dB",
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
        "comment": "2: the inventory gives a sensitivity but no response. 3: too little of the minute. "
        "4: a fault, no value, or time that the operator excluded.",
        "coverage_content_type": "qualityInformation",
    },
}


def spectra_dataset(reader: Reader) -> "xr.Dataset":
    """Load the selected minutes through a NetCDF file in memory, so that they equal an export."""
    import xarray as xr

    channels, memory = reader.keys(MinuteLevels), BytesIO()
    times_ns, widths = spectrum_widths(reader, channels)
    if not widths.any():
        raise InputError(_NO_SPECTRA.format(reader.database.name))
    with h5netcdf.File(memory, "w") as file:
        _fill(file, reader, channels, times_ns, int(widths.max()))
    return xr.load_dataset(memory, engine="h5netcdf", decode_timedelta=False)


def write_spectra(reader: Reader, path: Path, attributes: Attributes | None = None) -> dict[str, int]:
    """Write the selected minutes, and return how many each file has.

    ``{channel}`` and ``{date}`` in the name give a file for each, as SoundCoop keeps them.
    A file with several channels has a first dimension ``channel``.
    """
    channels = reader.keys(MinuteLevels)
    groups = [[channel] for channel in channels] if "{channel}" in str(path) else [channels]
    written: dict[str, int] = {}
    for group in groups:
        all_times_ns, widths = spectrum_widths(reader, group)
        days = all_times_ns // DAY * ("{date}" in str(path))
        for day in np.unique(days).tolist():
            part = slice(*days.searchsorted([day, day + 1]))
            name = str(path).replace("{date}", iso_date(day * DAY).replace("-", ""))
            name = name.replace("{channel}", re.sub(r"[^\w.-]|^\.", "_", group[0]))
            if name in written:
                raise InputError(f"{name} would hold two channels: export {group[0]!r} by itself")
            if width := int(widths[part].max()):
                with replacing(name) as draft, h5netcdf.File(draft, "w") as file:
                    written[name] = _fill(file, reader, group, all_times_ns[part], width)
                    file.attrs.update(attributes or {})
    if not written:
        raise InputError(_NO_SPECTRA.format(reader.database.name))
    return written


def _fill(
    file: h5netcdf.File, reader: Reader, channels: list[str], times_ns: NDArray[np.int64], width: int
) -> int:
    edges, centres, (low_hz, high_hz) = band_edges_hz(width), band_centres_hz(width), reader.span_hz
    kept = slice(centres.searchsorted(low_hz), centres.searchsorted(high_hz, "right"))
    low, high = edges[:-1][kept], edges[1:][kept]
    if not len(low):
        raise InputError(
            f"the spectra of {channels[0]} have nothing from {low_hz:g} to {high_hz:g} Hz: "
            f"they end at {edges[-1]:.0f} Hz"
        )
    several = len(channels) > 1
    file.dimensions = {"time": len(times_ns), "frequency": len(low), "edge": 2}
    if several:
        # CF-1.6 has no strings, so each name is a row of letters.
        names = np.array([channel.encode() for channel in channels])[:, None].view("S1")
        file.dimensions.update(channel=len(channels), letter=names.shape[1])
        variable = file.create_variable("channel", ("channel", "letter"), data=names)
        variable.attrs.update(long_name="name of the channel", _Encoding="utf-8")
    file.create_variable("time", ("time",), data=times_ns / SECOND)
    file.create_variable("frequency", ("frequency",), data=centres[kept])
    file.create_variable("frequency_bounds", ("frequency", "edge"), data=np.c_[low, high])

    block = min(len(times_ns), max(1, _BLOCK_VALUES // width))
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
            levels = np.full((size, width), np.nan, np.float32)
            stored = unpack([row.spectrum for row in rows])[:, :width]
            levels[places, : stored.shape[1]] = stored
            levels = levels[:, kept]
            flags, seconds = np.full(size, _UNUSABLE, np.int8), np.zeros(size, np.float32)
            flags[places] = [_FLAGS.get(row.quality, _UNUSABLE) for row in rows]
            seconds[places] = [60 * row.coverage for row in rows]
            at = (number,) * several + (slice(first, first + size),)
            psd[at] = levels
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
    positions = reader.between().read(Position, channel=channels)
    file.attrs.update(geospatial(one for one in positions if one.calibration in calibrations))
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
