"""Call types, and the presets that list those of one species."""

import math
from itertools import pairwise
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from hydrowatch.core.config.base import Section

Duration = Annotated[float, Meta(ge=0.02, le=35)]
Frequency = Annotated[float, Meta(ge=1, le=20_000)]
Threshold = Annotated[float, Meta(ge=4, le=60)]
TypeName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]


class Contour(Section, frozen=True):
    seconds: Duration
    """How long it lasts. A call may be 1.4 times as long or as short."""
    hz: Annotated[tuple[Frequency, ...], Meta(min_length=2, max_length=50)]
    """Its frequencies at even steps of time, from its start to its end."""

    @property
    def hz_per_s(self) -> float:
        """The mean speed at which the frequency changes, up or down."""
        return sum(abs(b - a) for a, b in pairwise(self.hz)) / self.seconds


class CallType(Section, frozen=True):
    name: TypeName
    """In small letters, digits and hyphens. Entries with the same name are variants, and count together."""
    low_hz: Frequency
    """The band that holds 90% of a call's energy must lie above this frequency."""
    high_hz: Frequency
    """That band must lie below this frequency."""
    min_duration_s: Duration
    """The shortest time that holds 90% of a call's energy."""
    max_duration_s: Duration
    """The longest such time."""
    contours: Annotated[tuple[Contour, ...], Meta(min_length=1, max_length=20)]
    """A call must follow one of these lines in a spectrogram, such as `{ seconds = 1.4, hz = [82, 50] }`."""
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.45
    """How well a call must follow a contour, from 0 to 1."""
    slide_hz: Annotated[float, Meta(ge=0, le=20_000)] = 20_000
    """How far a contour may move up or down to meet a call. By default, anywhere in the band."""
    threshold_db: Threshold = 8.0
    """How far a call must stand over the noise in its own band and duration."""
    max_bandwidth_hz: Frequency = 20_000
    """The widest call."""
    blur_hz: Annotated[float, Meta(ge=0, le=1000)] = 0
    """How far a call's energy spreads to either side of its contour. 0 takes the least for its sweep."""
    frame_s: Annotated[float, Meta(ge=0, le=8)] = 0
    """The frame of the spectrogram in which calls are sought. 0 chooses one that suits `blur_hz`."""
    smoothing: tuple[int, int] = (3, 3)
    """So many frames and frequency bins of that spectrogram are averaged. Both numbers are odd."""
    trail_s: Annotated[float, Meta(ge=0, le=20)] = 0.0
    """Sounds that begin in the type's band up to this long after the call are its later units."""
    pulse: bool = False
    """The call is a single pulse, so weaker copies that run into its end are cut off as echoes."""

    def __post_init__(self) -> None:
        if not all(size in range(1, 16, 2) for size in self.smoothing) or 0 < self.frame_s < 0.01:
            raise ValueError(f"{self.name}: smoothing takes odd numbers up to 15, and frame_s at least 0.01")
        # A Gaussian window of this width in frequency draws a sweep as the thinnest line.
        speed = sum(contour.hz_per_s for contour in self.contours) / len(self.contours)
        force_setattr(self, "blur_hz", max(0.35, self.blur_hz or math.sqrt(speed / (2 * math.pi))))
        force_setattr(self, "frame_s", self.frame_s or 0.001 * 2 ** round(math.log2(700 / self.blur_hz)))
        if max(self.max_duration_s, *(contour.seconds for contour in self.contours)) * self.blur_hz > 300:
            raise ValueError(f"{self.name}: a call's seconds times its blur_hz may be 300 at most")

    @property
    def can_fit(self) -> bool:
        return self.low_hz < self.high_hz and self.min_duration_s < self.max_duration_s

    @property
    def needs_hz(self) -> float:
        """A recording must reach this frequency to show half of a contour, and the noise above it."""
        return max(self.low_hz + 6 / self.frame_s, min(sum(c.hz) / len(c.hz) for c in self.contours))


def _lines(*contours: tuple[float, ...]) -> tuple[Contour, ...]:
    """Each contour is written as its seconds, and then its frequencies."""
    return tuple(Contour(seconds, tuple(hz)) for seconds, *hz in contours)


Preset = tuple[CallType, ...]
"""The first type is the main one. A sound that fits several types counts once, as the earliest listed."""

# fmt: off
PRESETS: dict[str, Preset] = {
    "bowhead": (
        # Bowhead calls take too many shapes for a low score to rule one out.
        CallType("bowhead", 20, 170, 0.3, 5, _lines((1.3, 30, 70), (1.3, 70, 30), (1.3, 40, 40)),
                 min_score=0, max_bandwidth_hz=120, blur_hz=4, frame_s=0.256),
    ),
    "fin": (
        CallType("20-hz", 12, 35, 0.3, 3, _lines((0.9, 30, 22, 18.5, 15), (0.8, 24, 16), (1, 21, 17)),
                 min_score=0.4, slide_hz=1, max_bandwidth_hz=20, blur_hz=1.5, frame_s=0.512, pulse=True),
        CallType("40-hz", 25, 100, 0.1, 1.5, _lines((0.5, 72, 40), (0.9, 65, 45, 35)),
                 min_score=0.6, slide_hz=15, max_bandwidth_hz=50, frame_s=0.512, pulse=True),
        # Some 20 Hz pulses are shorter or reach higher. So do knocks on a mooring, so these must be loud.
        CallType("20-hz", 14, 60, 0.2, 1.5, _lines((0.25, 48, 32, 28), (0.7, 42, 26, 18)), min_score=0.55,
                 slide_hz=3, threshold_db=15, max_bandwidth_hz=35, frame_s=0.512, pulse=True),
    ),
    "blue": (
        CallType("song", 10, 100, 8, 30, _lines((15, 44, 44), (15, 46, 42), (15, 42, 46)),
                 min_score=0.35, max_bandwidth_hz=12, blur_hz=1.8, frame_s=2.048, smoothing=(5, 3)),
        # The Antarctic tone was near 28 Hz in 2002, and sinks by over 0.1 Hz a year.
        CallType("antarctic", 16, 30, 4, 25, _lines((8, 26.2, 26.2)), slide_hz=2.7,
                 threshold_db=7, max_bandwidth_hz=12, frame_s=2.048, smoothing=(5, 1), trail_s=8),
        # Song units last 10 s or more, but fading can put most of their energy into half of that.
        CallType("song", 10, 100, 5, 8, _lines((10, 44, 44), (10, 45, 42)),
                 threshold_db=13, max_bandwidth_hz=5, blur_hz=1.8, frame_s=2.048, smoothing=(5, 3)),
        # The Pacific A call is a train of pulses, which fills its line unevenly.
        CallType("song", 70, 100, 8, 30, _lines((15, 85, 82)),
                 min_score=0.25, max_bandwidth_hz=12, blur_hz=1.8, frame_s=2.048, smoothing=(5, 3)),
        CallType("d", 25, 110, 0.7, 8, _lines((1.3, 85, 55, 40), (2, 70, 40), (4, 62, 45, 35)),
                 threshold_db=7, max_bandwidth_hz=70, frame_s=0.512),
    ),
    "right": (
        CallType("upcall", 50, 300, 0.3, 2,
                 _lines((1.2, 90, 105, 155, 200, 220), (1, 90, 120, 190), (1, 90, 105, 150), (0.7, 90, 180)),
                 min_score=0.4, frame_s=0.128),
    ),
}
# fmt: on
