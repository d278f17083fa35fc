"""A simulated array played through the services, and its results scored against the truth."""

import msgspec
import numpy as np
import pandas as pd

from hydrowatch.core.messages.calls import CallDensity, LocalizedCall
from hydrowatch.core.messages.detections import AirgunExposure, Detections
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.embedded.pipeline import open_pipeline


def frame(messages, kind):
    return pd.DataFrame(map(msgspec.structs.asdict, messages), columns=kind.__struct_fields__)


def play(scene, settings):
    """Every channel through the embedded runner, one whole sensor after another."""
    with open_pipeline(Context(settings)) as pipeline:
        for sensor in range(len(scene.places)):
            for channel, records in scene.records(sensor):
                pipeline.push([Packet(channel=channel, data=b"".join(records))])
            pipeline.commit()
        pipeline.finish()
        pipeline.commit()


def in_band_snr_db(scene, sensor):
    """As the detector defines it: call and noise over noise, in the 90% band."""
    arrivals, levels = scene.received(scene.calls, sensor)
    return arrivals, levels, 10 * np.log10(1 + 0.9 * 10 ** ((levels - scene.calls["noise_db"]) / 10))


def score_detections(scene, blocks):
    """Of the arrivals over 12 dB, the share that each sensor found, and the error of their levels."""
    found, errors = [], []
    for sensor, name in enumerate(scene.names):
        heard = [call for block in blocks if block.sensor == name for call in block.calls]
        start = np.array([(call.time_ns - scene.start_ns) / 1e9 for call in heard])
        duration, low, high, rms = np.array([(c.duration_s, c.low_hz, c.high_hz, c.rms_db) for c in heard]).T
        for call, arrival, level, snr in zip(
            scene.calls.itertuples(), *in_band_snr_db(scene, sensor), strict=True
        ):
            if snr > 12 and arrival + call.duration_s < scene.seconds:
                shared = np.minimum(start + duration, arrival + call.duration_s) - np.maximum(start, arrival)
                same = (shared > 0.2) & (low < call.high_hz) & (high > call.low_hz)
                found.append(same.any())
                errors += [rms[np.argmax(shared * same)] - level] * bool(same.any())
    return {
        "arrivals over 12 dB": len(found),
        "detected": np.mean(found),
        "received level rms error": _rms(errors),
    }


def pair(scene, located):
    """For each localized call, the number of the true one, or -1. A second fix of a call is false too."""
    truth = scene.calls
    arrivals = np.array([scene.received(truth, sensor)[0] for sensor in range(len(scene.places))])
    taken, numbers = set(), []
    for call in located.itertuples():
        sensor = scene.names.index(call.id.split("/")[0])
        place = complex(call.x_m, call.y_m)
        arrival = (call.time_ns - scene.start_ns) / 1e9 + abs(place - scene.places[sensor]) / 1470
        late = np.abs(arrival + call.duration_s / 2 - arrivals[sensor] - truth["duration_s"].to_numpy() / 2)
        fits = [
            number
            for number in np.flatnonzero(late < 1.2)
            if truth["low_hz"][number] < call.high_hz
            and truth["high_hz"][number] > call.low_hz
            and abs(truth["place"][number] - place) < 5 * call.uncertainty_m + 0.25 * truth["range_m"][number]
            and number not in taken
        ]
        numbers.append(min(fits, key=late.__getitem__, default=-1))
        taken.add(numbers[-1])
    return np.array(numbers, int)


def true_csel_db(scene, sensor, time_s):
    arrivals, levels = scene.received(scene.shots, sensor)
    exposure = (10 ** (levels / 10))[np.abs(arrivals - time_s) <= 300].sum()
    return 10 * np.log10(exposure) if exposure else np.nan


def score_calls(scene, located):
    numbers, truth = pair(scene, located), scene.calls
    right, true = located[numbers >= 0], truth.iloc[numbers[numbers >= 0]]
    snr = np.sort([in_band_snr_db(scene, sensor)[2] for sensor in range(len(scene.places))], axis=0)
    clear = (snr[-2 if scene.directional else -4] > 12) & (truth["range_m"] <= 30_000)
    clear &= truth["time_s"] < scene.seconds - 45
    within = true["range_m"].to_numpy() <= 30_000
    level = (right["source_level_db"].to_numpy() - true["source_db"].to_numpy())[within]
    off_m = np.abs(right["x_m"].to_numpy() + 1j * right["y_m"].to_numpy() - true["place"].to_numpy())
    nearest = np.abs(true["place"].to_numpy()[:, None] - scene.places).argmin(axis=1)
    arrival = true["time_s"] + true["range_m"] / 1470
    csel = np.array([true_csel_db(scene, *at) for at in zip(nearest, arrival, strict=True)])
    measured = right["csel_db"].to_numpy(float)
    return {
        "localized": len(located),
        "localized, of those over 12 dB on enough sensors": np.isin(np.flatnonzero(clear), numbers).mean(),
        "false an hour": (numbers < 0).sum() / (scene.seconds / 3600),
        "median position error, m": np.median(off_m[within]),
        "within twice their uncertainty": np.mean(off_m < 2 * right["uncertainty_m"]),
        "source level bias": level.mean(),
        "source level median error": np.median(np.abs(level)),
        "source level rms error": _rms(level),
        "noise level bias": np.mean(right["noise_level_db"].to_numpy() - true["noise_db"].to_numpy()),
        "call cSEL rms error": _rms((measured - csel)[np.isfinite(measured + csel)]),
        "calls with cSEL wrongly absent or present": np.mean(np.isnan(measured) != np.isnan(csel)),
    }


def score_exposure(scene, series):
    errors = [
        row.csel_db - true_csel_db(scene, scene.names.index(row.sensor), (row.time_ns - scene.start_ns) / 1e9)
        for row in series
        if row.pulses
    ]
    return {
        "exposure windows": len(errors),
        "exposure largest error": np.abs(errors).max() if errors else np.nan,
    }


def score(scene, db):
    with Database(db) as database:
        figures = score_detections(scene, database.read(Detections))
        figures |= score_calls(scene, frame(database.read(LocalizedCall, retracted=False), LocalizedCall))
        figures |= score_exposure(scene, database.read(AirgunExposure))
        for window in database.read(CallDensity):
            middle = ((window.window_start_ns + window.window_end_ns) / 2 - scene.start_ns) / 1e9
            if window.density is not None:
                name = f"from {(window.window_start_ns - scene.start_ns) / 3.6e12:g} h ({window.status})"
                name += f", noise {scene.spectral_level_db(middle):g} dB"
                figures[f"density / truth {name}"] = window.density / scene.density
                figures[f"uncorrected / truth {name}"] = window.measured_density / scene.density
    return figures


def _rms(errors):
    return np.sqrt(np.mean(np.square(errors))) if len(errors) else np.nan
