"""A preset lists the types of call that the detector looks for at a site."""

from typing import NamedTuple


class CallType(NamedTuple):
    """A call type gives the limits that a sound must fit, and the spectrogram that shows it best.

    The band and the duration are those that hold 90% of the sound's energy.
    """

    name: str
    low_hz: float
    high_hz: float
    min_duration_s: float
    max_duration_s: float
    max_bandwidth_hz: float
    frame_s: float
    """This is the length of a spectrogram frame. Frames overlap by half."""
    smoothing: tuple[int, int] = (3, 3)
    """So many frames and frequency bins are averaged before thresholding. Both numbers are odd."""
    threshold_db: float = 8.0
    min_fall: float = 0.0
    """The sound must fit a falling sweep this many times better than a rising one."""
    tone_hz: tuple[float, float] | None = None
    """The sound must hold a steady tone in this band."""
    trail_s: float = 0.0
    """Sounds that begin in the type's band up to this long after the call are its later units."""
    pulse: bool = False
    """The call is a single pulse, so weaker copies that run into its end are cut off as echoes."""


Preset = tuple[CallType, ...]
"""The first type is the main one. A sound that fits several types counts once, as the earliest listed."""

PRESETS: dict[str, Preset] = {
    "bowhead": (CallType("bowhead", 20, 170, 0.3, 5, 120, frame_s=0.256),),
    "fin": (
        CallType("20-hz", 12, 35, 0.3, 3, 20, frame_s=0.512, pulse=True),
        CallType("40-hz", 25, 100, 0.1, 1.5, 50, frame_s=0.512, min_fall=2.5, pulse=True),
        # Some 20 Hz pulses are shorter or reach higher. So are knocks on a mooring, but those do not fall.
        CallType("20-hz", 14, 60, 0.2, 1.5, 35, frame_s=0.512, threshold_db=15, min_fall=1.5, pulse=True),
    ),
    "blue": (
        CallType("song", 10, 100, 8, 30, 12, frame_s=2.048, smoothing=(5, 3)),
        # The Antarctic tone was near 28 Hz in 2002, and sinks by over 0.1 Hz a year.
        CallType("antarctic", 16, 30, 4, 25, 12, 2.048, (5, 1), 7, tone_hz=(23.5, 29), trail_s=8),
        # Song units last 10 s or more, but fading can put most of their energy into half of that.
        CallType("song", 10, 100, 5, 8, 5, frame_s=2.048, smoothing=(5, 3), threshold_db=13),
        CallType("d", 25, 110, 0.7, 8, 70, frame_s=0.512, threshold_db=7, min_fall=2.5),
    ),
}
