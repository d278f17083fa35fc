"""CPU time of the detector on a 1 kHz channel-day, beside obspy.read and scipy.signal.spectrogram.

python -m benchmarks.detection [--hours 24]

The detector reads the file, decodes, calibrates, detects and measures. The peer reads it and makes a
spectrogram with the preset's shortest frames. Cutting the day into other packets must change nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import obspy
from scipy import signal

from hydrowatch.core import config
from hydrowatch.core.config.presets import PRESETS
from hydrowatch.core.messages.detections import Detections, SensorPacket
from hydrowatch.core.service import Context
from hydrowatch.simulate.array import Scene
from tests.support import Bench

RECORD_BYTES = 512


def detect(file, context, sizes):
    """``sizes`` gives the number of records in each packet."""
    bench = Bench("detector", context)
    with file.open("rb") as stream:
        while data := stream.read(RECORD_BYTES * sizes()):
            bench.feed([SensorPacket(sensor="sim/A", data=data)])
    bench.finish()
    return [msgspec.structs.replace(block, revision=0) for block in bench.latest(Detections)]


def peer(file, frame):
    (trace,) = obspy.read(file, "MSEED")
    return signal.spectrogram(trace.data, 1000, "hann", frame, frame // 2)[2].shape


def cpu_s(work, *args):
    started = time.process_time()
    result = work(*args)
    return time.process_time() - started, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    seconds = round(parser.parse_args().hours * 3600)
    days = {
        "quiet": ({"density": 2e-4, "survey": (0, 0)}, PRESETS),
        "busy": ({"density": 1e-3}, ["bowhead"]),
    }
    for day, (options, presets) in days.items():
        with tempfile.TemporaryDirectory() as scratch:
            scene = Scene(seconds, places=np.array([0j]), directional=False, rate_hz=1000, **options)
            settings = config.load(scene.write(Path(scratch)))
            (file,) = Path(scratch, "data").iterdir()
            for preset in presets:
                settings.detector.sites["sim"] = msgspec.structs.replace(
                    settings.detector.sites["sim"], preset=preset
                )
                context = Context(settings)
                warm = iter([4000, 0])
                detect(file, context, warm.__next__)  # imports, compiled code and the inventory
                ours, blocks = cpu_s(detect, file, context, lambda: 16_384)
                theirs, _ = cpu_s(peer, file, round(min(kind.frame_s for kind in PRESETS[preset]) * 1000))
                calls, pulses = (sum(len(getattr(b, name)) for b in blocks) for name in ("calls", "pulses"))
                print(
                    f"{day} day, {preset}: {calls} calls and {pulses} pulses in {ours:.2f} s; "
                    f"peer {theirs:.2f} s; {theirs / ours:.2f} times its speed"
                )
            if day == "busy":
                rng = np.random.default_rng(0)
                same = detect(file, context, lambda rng=rng: int(2 ** rng.uniform(0, 10))) == blocks
                print(f"detections in packets of 1 to 1,024 records: {'the same' if same else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
