"""Evaluating a response with ObsPy's evalresp."""

import sys
import threading
import warnings
from importlib import util
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LOCK = threading.Lock()  # evalresp keeps its state in C globals


def evaluate(response: Any, frequencies_hz: NDArray[np.float64]) -> NDArray[np.complex128]:
    """In the response's own units."""
    with _LOCK, warnings.catch_warnings(action="ignore"):
        _defer("obspy.signal")
        gain: NDArray[np.complex128] = response.get_evalresp_response_for_frequencies(
            np.array(frequencies_hz, np.float64), output="DEF", hide_sensitivity_mismatch_warning=True
        )
    return gain


def _defer(name: str) -> None:
    """Register a package, but run its ``__init__`` only if something is asked of it.

    evalresp lives in one that imports matplotlib and scipy.signal: a second of every replay's start.
    """
    if name in sys.modules or not (spec := util.find_spec(name)) or not (loader := spec.loader):
        return
    package = sys.modules[name] = util.module_from_spec(spec)

    def load(attribute: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, package)
