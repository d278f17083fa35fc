"""The peers of ``benchmarks.levels``: ``python levels_peers.py PEER XML FILE...`` prints CPU seconds a file.

It imports nothing of hydrowatch, as pypam needs an environment of its own. The first file warms up.
The peers keep their results in memory and store nothing.
"""

import sys
import time

import numpy as np
import obspy
from scipy import signal

BANDS = [(1, 10), (10, 40), (40, 70), (70, 100), (10, 100)]


def band_means(hz, density):
    return [10 * np.log10(density[..., (hz >= low) & (hz < high)].mean(axis=-1)) for low, high in BANDS]


def by_minute(trace):
    return trace.data[: len(trace) // 15_000 * 15_000].reshape(-1, 15_000)


def welch(trace, inventory):
    return band_means(*signal.welch(by_minute(trace), 250, nperseg=2500))


def lean_welch(trace, inventory):
    """The least that Welch can do: single precision, no overlap, no detrending."""
    minutes = by_minute(trace).astype(np.float32)
    return band_means(*signal.welch(minutes, 250, nperseg=2500, noverlap=0, detrend=False))


def pypam(trace, inventory):
    from pypam.signal import Signal

    spectra = [
        Signal(minute.astype(float), 250).spectrum(nfft=2048, db=False, overlap=0.5)
        for minute in by_minute(trace)
    ]
    return band_means(spectra[0][0], np.array([spectrum[1] for spectrum in spectra]))


def ppsd(trace, inventory):
    from obspy.signal import PPSD

    spectra = PPSD(trace.stats, inventory, ppsd_length=60, overlap=0, special_handling="hydrophone")
    assert spectra.add(trace)


if __name__ == "__main__":
    peer, inventory, spent_s = globals()[sys.argv[1]], obspy.read_inventory(sys.argv[2]), []
    for file in sys.argv[3:]:
        started_s = time.process_time()
        for trace in obspy.read(file, "MSEED"):
            peer(trace, inventory)
        spent_s.append(time.process_time() - started_s)
    print(min(spent_s[1:] or spent_s))
