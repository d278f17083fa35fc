"""This module simulates a hydrophone, with its response as StationXML and its recordings as miniSEED."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pymseed
from numpy.typing import NDArray
from obspy import UTCDateTime
from obspy.core import inventory as stationxml
from scipy import fft

SENSITIVITY = 1800.0
"""The sensitivity is in counts per pascal at 10 Hz, and is about that of an IMS hydrophone."""
_ZEROS, _POLES = [0j, 0j], [-2 * np.pi * 0.3 + 0j, -2 * np.pi * 6.0 + 0j]
_MICROSEISM_HZ = 0.2


def _shape(frequencies_hz: Any) -> Any:
    s = 2j * np.pi * np.asarray(frequencies_hz)
    return (s - _ZEROS[0]) * (s - _ZEROS[1]) / ((s - _POLES[0]) * (s - _POLES[1]))


def gain(frequencies_hz: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Give counts per µPa. As on an IMS hydrophone, they are 15 dB down at 1 Hz and 1 dB up from 40 Hz."""
    response: NDArray[np.complex128] = SENSITIVITY * 1e-6 * _shape(frequencies_hz) / abs(_shape(10.0))
    return response


def channel_epoch(
    channel: str,
    rate_hz: float = 250,
    *,
    sensitivity: float = SENSITIVITY,
    unit: str = "Pa",
    flat: bool = False,
    start_ns: int = 631_152_000 * 10**9,
    end_ns: int | None = None,
) -> tuple[str, Any]:
    """Give a channel's name and ObsPy epoch. Its response is ``gain``, or a bare sensitivity if ``flat``."""
    stage = stationxml.PolesZerosResponseStage(
        1, sensitivity, 10.0, unit, "count", "LAPLACE (RADIANS/SECOND)", 10.0, _ZEROS, _POLES,
        normalization_factor=1 / abs(_shape(10.0)),
    )  # fmt: skip
    response = stationxml.Response(
        instrument_sensitivity=stationxml.InstrumentSensitivity(sensitivity, 10.0, unit, "count"),
        response_stages=[] if flat else [stage],
    )
    _, _, location, code = channel.split(".")
    dates = {"start_date": UTCDateTime(ns=start_ns), "end_date": UTCDateTime(ns=end_ns) if end_ns else None}
    return channel, stationxml.Channel(
        code, location, 0, 0, -750, 0, sample_rate=rate_hz, response=response, **dates
    )


def inventory(epochs: Iterable[tuple[str, Any]], file: Path | None = None) -> Any:
    """Make an ObsPy inventory of ``channel_epoch`` results, and write it to ``file`` if one is named."""
    networks: dict[str, Any] = {}
    for channel, epoch in epochs:
        network, station, _, _ = channel.split(".")
        stations = networks.setdefault(network, stationxml.Network(network)).stations
        stations.append(stationxml.Station(station, 0, 0, -750, channels=[epoch]))
    result = stationxml.Inventory(list(networks.values()), source="hydrowatch simulation")
    if file:
        result.write(str(file), format="STATIONXML")
    return result


def ocean_noise(
    seconds: float, level_db: float, rng: np.random.Generator, rate_hz: float = 250, microseism_db: float = 60
) -> NDArray[np.float64]:
    """Give the counts that ``gain`` makes of white noise and a microseism ``microseism_db`` above it.

    The result is periodic, so copies of it join without a click.
    """
    count = round(seconds * rate_hz)
    hz = fft.rfftfreq(count, 1 / rate_hz)
    microseism = 10 ** (microseism_db / 10) * np.exp(-0.5 * ((hz - _MICROSEISM_HZ) / 0.05) ** 2)
    density = 10 ** (level_db / 10) * (1 + microseism)
    spectrum = fft.rfft(rng.standard_normal(count)) * np.sqrt(density * rate_hz / 2) * gain(hz)
    counts: NDArray[np.float64] = fft.irfft(spectrum, count)
    return counts


def miniseed(
    channel: str, start_ns: int, rate_hz: float, counts: NDArray[Any], length: int = 512, version: int = 2
) -> list[bytes]:
    """Pack counts into Steim2 records with libmseed."""
    template = pymseed.MS3Record()
    template.sourceid = pymseed.nslc2sourceid(*channel.split("."))
    template.starttime, template.samprate = start_ns, rate_hz
    template.reclen, template.formatversion = length, version
    template.encoding = pymseed.DataEncoding.STEIM2
    return list(template.generate(np.rint(counts).astype(np.int32), "i"))
