"""Simulated fin whales in deep water, and their true and ghost fixes."""

import tempfile
from pathlib import Path

import numpy as np

from hydrowatch.core import config
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.results.reader import Reader
from tests.whales.scoring import frame, play

SQUARE = np.array([0, 10e3, 10e3j, 10e3 + 10e3j, 5e3 + 4e3j])
ONE, TWO = ((3e3 + 7e3j, 13.0),), ((3e3 + 7e3j, 13.0), (12e3 + 2e3j, 19.7))
SCENES = {
    "one singer, 2,500 m": {"singers": ONE, "water_m": (2500,) * 5},
    "one singer, 1,500 m": {"singers": ONE, "water_m": (1500,) * 5},
    "outside the array, 4,500 m": {"singers": ((-4e3 + 13e3j, 21.0),), "water_m": (4500,) * 5},
    "sloping seabed": {"singers": ONE, "water_m": (2200, 3100, 2400, 3300, 2700)},
    "moored at 1,000 m in 4,000 m": {
        "singers": ((3e3 + 7e3j, 19.0),),
        "water_m": (4000,) * 5,
        "moored_m": 1000,
    },
    "strong echoes": {"singers": ONE, "water_m": (3000,) * 5, "bounce_db": 2},
    "two singers": {"singers": TWO, "water_m": (2500,) * 5},
    "two singers, four sensors": {"singers": TWO, "water_m": (2500,) * 4},
    "single calls": {"density": 0.004, "reach_m": 5000, "water_m": (3000,) * 5},
    "doublets, 3,000 m": {"singers": ((3e3 + 7e3j, 24.0),), "doublet": (5.0, 4.0), "water_m": (3000,) * 5},
    "directional sensors": {"singers": ONE, "water_m": (2500,) * 5, "directional": True},
}


def run(scene, kind, **options):
    """Play the scene through the services, and return its stored messages of one kind."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = config.load(scene.describe(Path(scratch)), db=f"{scratch}/scene.db", **options)
        play(scene, settings)
        with Reader.open(settings.db) as reader:
            return frame(reader.read(kind), kind)


def true_and_ghost(scene):
    fixes, truth = run(scene, LocalizedCall), scene.calls
    late = ((fixes["time_ns"].to_numpy(float) - scene.start_ns) / 1e9)[:, None] - truth["time_s"].to_numpy()
    off = (fixes["x_m"] + 1j * fixes["y_m"]).to_numpy(complex)[:, None] - truth["place"].to_numpy(complex)
    near = np.abs(off) < np.maximum(500, 3 * fixes["uncertainty_m"].to_numpy(float))[:, None]
    right = int((near & (np.abs(late) < 2)).any(axis=0).sum())
    return right, len(fixes) - right
