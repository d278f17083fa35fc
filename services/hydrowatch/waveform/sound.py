"""A stretch of sound as pressure, for people to see and hear. Levels are never measured from this."""

from math import ceil, log10
from typing import IO, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.times import to_datetime
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.segments import Segment

Singles = NDArray[np.float32]

_PASSBAND = 0.402
_LOWEST_HZ = 0.5
_FADE_S = 2
_AUDIBLE_HZ = 30, 20_000


class Sound(NamedTuple):
    start_ns: int
    rate_hz: int
    samples: Singles
    """Pressure in µPa, with NaN where nothing was recorded."""
    uncalibrated: str = ""
    """Why the samples are the recorder's counts instead, if they are."""
    notes: tuple[str, ...] = ()
    """Sentences on what is missing."""

    def within(self, span_hz: tuple[float, float]) -> tuple[float, float]:
        """Limit a span to the recording's frequencies. If it lies wholly above them, return them all."""
        top_hz = 0.45 * self.rate_hz
        return (span_hz[0], min(span_hz[1], top_hz)) if span_hz[0] < top_hz else (0, top_hz)

    def filtered(self, low_hz: float, high_hz: float, rate_hz: int) -> Singles:
        """Return the sound of one band at another sample rate, with silence for what is missing."""
        spectrum, size = _spectrum(np.nan_to_num(self.samples), self.rate_hz)
        hz = fft.rfftfreq(size, 1 / self.rate_hz)
        stop = hz.searchsorted(1.2 * high_hz)
        rising, falling = hz[:stop] / max(0.2 * low_hz, 1e-6) - 4, 6 - 5 * hz[:stop] / high_hz
        gain = np.sin(np.pi / 2 * np.minimum(rising, falling).clip(0, 1)) ** 2
        return _waveform(spectrum[:stop] * gain, size, len(self.samples), self.rate_hz, rate_hz)


def calibrate(segment: Segment, epoch: Epoch | None, rate_hz: int) -> Singles:
    """Turn counts into µPa at a whole sample rate. Without an epoch they stay counts.

    The response's size is divided out, and its phase stays. Where it falls away, toward zero and half the
    sample rate, it is held at its last value, as dividing by it there would only raise the recorder's noise.
    """
    spectrum, size = _spectrum(segment.samples, segment.rate_hz)
    if epoch:
        hz = fft.rfftfreq(size, 1 / segment.rate_hz)
        spectrum /= epoch.magnitude(hz.clip(_LOWEST_HZ, _PASSBAND * segment.rate_hz, out=hz))
    return _waveform(spectrum, size, len(segment.samples), segment.rate_hz, rate_hz)


def write_measurable(sound: Sound, file: IO[bytes], speed: int = 1) -> float:
    """Write every sample to a WAV file of floats, and return what its full scale stands for.

    That is the least power of ten that nothing exceeds, so no player clips.
    """
    samples = np.nan_to_num(sound.samples)
    full_scale = 10.0 ** ceil(log10(max(np.abs(samples).max(), 1)))
    unit = "counts" if sound.uncalibrated else "uPa"
    with soundfile.SoundFile(file, "w", sound.rate_hz * speed, 1, "FLOAT", format="WAV") as wav:
        wav.comment = (
            f"Starts at {to_datetime(sound.start_ns).isoformat()}. Full scale is {full_scale:.0e} {unit}."
        )
        wav.write(samples / np.float32(full_scale))
    return full_scale


def write_audible(sound: Sound, file: IO[bytes], span_hz: tuple[float, float], speed: int) -> None:
    """Write one band for a browser to play: sped up, at a set loudness, and cut to audible frequencies."""
    low_hz, high_hz = sound.within(span_hz)
    high_hz = min(high_hz, _AUDIBLE_HZ[1] / speed)
    rate_hz = ceil(max(8000 / speed, 2.4 * high_hz))
    samples = sound.filtered(min(max(low_hz, _AUDIBLE_HZ[0] / speed), high_hz / 2), high_hz, rate_hz)
    soundfile.write(
        file, 0.8 * samples / (np.abs(samples).max() or 1), rate_hz * speed, "PCM_16", format="WAV"
    )


def _spectrum(samples: NDArray[np.floating], rate_hz: float) -> tuple[NDArray[np.complex64], int]:
    """Return the FFT and its size. The ends are mirrored and faded out, so that they add no click."""
    fade = round(_FADE_S * rate_hz)
    padded = np.pad((samples - samples.mean()).astype(np.float32), fade, "reflect", reflect_type="odd")
    ramp = np.sin(np.linspace(0, np.pi / 2, fade)) ** 2
    padded[:fade] *= ramp
    padded[-fade:] *= ramp[::-1]
    size = fft.next_fast_len(len(padded), real=True)
    return fft.rfft(padded, size), size


def _waveform(spectrum: NDArray[np.complex64], size: int, count: int, from_hz: float, to_hz: int) -> Singles:
    """Undo ``_spectrum`` for ``count`` samples, and give them at another rate."""
    new_size = round(size * to_hz / from_hz)
    samples: Singles = fft.irfft(spectrum, new_size) * (new_size / size)
    return samples[round(round(_FADE_S * from_hz) * to_hz / from_hz) :][: round(count * to_hz / from_hz)]
