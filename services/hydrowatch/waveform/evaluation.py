"""Has ObsPy evaluate a response, and keeps the answer on disk.

Loading ObsPy's evaluator takes a second, which is longer than measuring a day. An answer is filed under
a digest of the whole response, the frequencies and ObsPy's version, so it cannot go out of date.
"""

import os
import pickle
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

_LOCK = threading.Lock()  # evalresp keeps its state in C globals


def evaluate(response: Any, frequencies_hz: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Return an ObsPy response's complex gain at each frequency, in its own units."""
    from obspy import __version__

    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hydrowatch")  # noqa: PTH111
    file = folder / xxh3_128_hexdigest(pickle.dumps((__version__, response, frequencies_hz.tobytes())))
    with suppress(OSError):
        saved = file.read_bytes()
        if saved[:32].decode("latin-1") == xxh3_128_hexdigest(saved[32:]):
            return np.frombuffer(saved[32:], np.complex128)
    with _LOCK, warnings.catch_warnings(action="ignore"):
        gain: NDArray[np.complex128] = response.get_evalresp_response_for_frequencies(
            frequencies_hz, output="DEF", hide_sensitivity_mismatch_warning=True
        )
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes(xxh3_128_hexdigest(gain.tobytes()).encode() + gain.tobytes())
    return gain
