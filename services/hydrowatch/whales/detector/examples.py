"""``calls define`` draws a call type from examples that an analyst has marked in a sound file."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from hydrowatch.core.config.presets import CallType, Contour
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import SECOND
from hydrowatch.tables import Column, read_table
from hydrowatch.waveform.segments import Segment
from hydrowatch.whales.detector.analysis import analyse, searchable
from hydrowatch.whales.detector.recording import Calibration, Recording

_COLUMNS = (
    Column("begin_time_s", aliases=("start_s",), low=0, high=1e9),
    Column("end_time_s", aliases=("end_s",), low=0, high=1e9),
    Column("low_hz", aliases=("low_freq_hz",), low=0, high=1e6),
    Column("high_hz", aliases=("high_freq_hz",), low=0, high=1e6),
)
_POINTS, _LONGEST_S, _CONTEXT_S = 6, 35, 40


def define(name: str, sound: Path, selections: Path, track: int = 1) -> tuple[dict[str, Any], pd.Series]:
    """Return the settings of a type with a contour for each example, and the score that each example gets.

    The scores are indexed by the table's lines. An example that the detector does not find has none.
    """
    boxes = read_table(selections, _COLUMNS).drop_duplicates()
    if not 1 <= len(boxes) <= 20:
        raise InputError(f"{selections}: mark 1 to 20 examples, not {len(boxes)}")
    examples = [_Example(sound, track, box, f"{selections}, line {line}") for line, box in boxes.iterrows()]
    contours = [example.trace() for example in examples]
    seconds = [contour.seconds for contour in contours]
    settings = {
        "name": name.lower(),
        "low_hz": max(1, round(0.8 * boxes["low_hz"].min())),
        "high_hz": round(1.2 * boxes["high_hz"].max()),
        "min_duration_s": max(0.02, round(0.4 * min(seconds), 2)),
        "max_duration_s": min(_LONGEST_S, round(2 * max(seconds), 2)),
        "slide_hz": round(0.15 * float(np.mean([contour.hz for contour in contours])), 1),
        "min_score": 0.0,
        "contours": msgspec.to_builtins(contours),
    }
    try:
        kind = msgspec.convert(settings, CallType)
    except msgspec.ValidationError as error:
        raise InputError(f"{selections} gives no call type: {str(error).replace('$.', '')}") from None
    scores = pd.Series([example.score(kind) for example in examples], boxes.index)
    if scores.isna().all():
        raise InputError(f"{selections}: the detector finds none of these in {sound}: mark clearer calls")
    # Other calls follow these contours less well than the examples that they were drawn from.
    return settings | {"min_score": round(0.7 * float(scores.median()), 2)}, scores


class _Example:
    """A marked call, with the sound around it."""

    def __init__(self, sound: Path, track: int, box: pd.Series, where: str) -> None:
        begin_s, end_s, self._low_hz, self._high_hz = (box[column.name] for column in _COLUMNS)
        try:
            info = soundfile.info(sound)
            if track > info.channels:
                raise InputError(f"{sound} has no track {track}")
            in_time = 0.02 <= end_s - begin_s <= _LONGEST_S and end_s <= info.duration
            if not (in_time and self._low_hz < self._high_hz <= info.samplerate / 2):
                raise InputError(f"{where}: an example must lie within {sound}, and last 0.02 to 35 s")
            first_s, self._rate_hz = max(0, begin_s - _CONTEXT_S), info.samplerate
            first, last = (round(seconds * info.samplerate) for seconds in (first_s, end_s + _CONTEXT_S))
            self._samples = soundfile.read(sound, start=first, stop=last, always_2d=True)[0][:, track - 1]
        except soundfile.LibsndfileError as error:
            raise InputError(f"{sound}: {error.error_string}") from None
        self._span_s = begin_s - first_s, end_s - first_s

    def trace(self) -> Contour:
        """Follow the spectrogram's ridge through the time that holds 96% of the energy in the band."""
        samples = self._samples[slice(*(round(seconds * self._rate_hz) for seconds in self._span_s))]
        spectrum = np.fft.rfft(signal.detrend(samples), 2 * len(samples))
        hz, seconds = np.fft.rfftfreq(2 * len(samples), 1 / self._rate_hz), len(samples) / self._rate_hz
        blur_hz = max(np.sqrt((self._high_hz - self._low_hz) / seconds / (2 * np.pi)), 1 / seconds)
        band = (self._low_hz - 3 * blur_hz < hz) & (hz < self._high_hz + 3 * blur_hz)
        rows, times = np.linspace(self._low_hz, self._high_hz, 200), np.linspace(0, seconds, 50 * _POINTS)
        windows = np.exp(-0.5 * ((hz[band] - rows[:, None]) / blur_hz) ** 2)
        power = np.abs((windows * spectrum[band]) @ np.exp(2j * np.pi * hz[band, None] * times)) ** 2
        ridge, loudness = rows[power.argmax(axis=0)], power.max(axis=0)
        first, last = loudness.cumsum().searchsorted(np.array([0.02, 0.98]) * loudness.sum())
        # Each point is the ridge's median near it, so that a moment in which noise is louder does no harm.
        near, places = max(1, (last - first) // (3 * _POINTS)), np.linspace(first, last, _POINTS).astype(int)
        points = (np.median(ridge[max(first, at - near) : min(last, at + near) + 1]) for at in places)
        return Contour(round(float(times[last] - times[first]), 2), tuple(round(float(p), 1) for p in points))

    def score(self, kind: CallType) -> float:
        if not searchable((kind,), self._rate_hz)[0]:
            return np.nan
        sound = [Segment(0, self._rate_hz, self._samples * 1e8)]
        recording = Recording.of(sound, 0, (_LONGEST_S + 2 * _CONTEXT_S) * SECOND)
        recording.calibrations.append(((-np.inf, np.inf), Calibration(np.ones_like, self._rate_hz)))
        found = analyse(recording, (kind,), *(round(seconds * SECOND) for seconds in self._span_s)).calls
        return max((call.score or 0 for call in found), default=np.nan)
