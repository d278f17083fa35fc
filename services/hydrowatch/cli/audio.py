"""The options with which ``replay``, ``run`` and ``serve ingest`` take WAV and FLAC files."""

from typing import Annotated, Any

import typer


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="WAV and FLAC")


As = Annotated[
    list[str] | None, _option("--as", "CHANNEL", "Store it under this name. Repeat for each track.")
]
Sensitivity = Annotated[
    list[str] | None,
    _option("--sensitivity", "DB|FILE", "In dB re 1 V/µPa with the gain, or a curve in CSV or NetCDF."),
]
FullScale = Annotated[
    float | None, _option("--full-scale", "VOLTS", "The largest sample's voltage. Default: 1.")
]
Recorders = Annotated[str | None, _option("--recorders", "TABLE", "Many deployments, a row each.")]
Track = Annotated[int | None, _option("--track", "N", "Which track to read, counted from 1.")]
TimePattern = Annotated[
    str | None, _option("--time-pattern", "PATTERN", "How names spell the time, such as %y%m%d_%H%M%S.")
]
ClockOffset = Annotated[
    float | None, _option("--clock-offset", "SECONDS", "How far the recorder's clock is ahead of UTC.")
]
Skip = Annotated[
    float | None, _option("--skip", "SECONDS", "Leave out each file's start. Default: a calibration tone.")
]


def audio_options(
    channels: list[str] | None,
    sensitivity: list[str] | None,
    full_scale_v: float | None,
    recorders: str | None,
    track: int | None,
    time_pattern: str | None,
    clock_offset_s: float | None,
    skip_s: float | None,
) -> dict[str, Any]:
    """Return the options as ``config.load`` takes them. A recorder named here replaces the settings' own."""
    return {
        "audio_channels": channels or ([] if recorders else None),
        "audio_sensitivity": sensitivity or ([] if recorders else None),
        "audio_full_scale_v": full_scale_v,
        "audio_recorders": recorders or ("" if channels else None),
        "audio_track": track,
        "audio_time_pattern": time_pattern,
        "audio_clock_offset_s": clock_offset_s,
        "audio_skip_s": skip_s,
    }
