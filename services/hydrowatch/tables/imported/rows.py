"""What the readers of levels share: the user's choices, and the rows that they make of a file."""

from dataclasses import dataclass, field
from typing import Protocol

import pandas as pd

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import Band
from hydrowatch.tables.imported.bands import Floats, Parts
from hydrowatch.tables.imported.headings import Kind

LEAKY_BINS = 2.5
"""The lowest bins of a spectrum from 0 Hz hold the recorder's offset and the leakage of microseism."""


class Keeper(Protocol):
    """Takes what a file holds beside the wanted bands, as it is read."""

    def add_wind(self, channel: str, cells: pd.Series) -> None: ...

    def add_bands(self, channel: str, densities: pd.DataFrame) -> None: ...

    def add_spectra(self, channel: str, bins: Parts, densities: pd.DataFrame) -> None: ...


@dataclass(frozen=True)
class Choices:
    configured: list[Band]
    """Spectra are integrated to these bands, unless ``bands`` names others."""
    min_coverage: float
    bands: list[Band] = field(default_factory=list)
    channel: str | None = None
    kind: Kind | None = None
    step_s: int | None = None
    origin: str | None = None
    keeper: Keeper | None = None


@dataclass
class FileLevels:
    """Densities of one channel and origin."""

    channel: str
    origin: str
    levels: pd.DataFrame
    """There is a column for each band. The index has each row's ``time_ns`` and ``line``."""
    step_s: int | None = None
    """The averaging time, if the file states it."""


def channel_of(own: str | None, count: int, choices: Choices) -> str:
    """Choose between the user's name for a channel and the file's, which has ``count`` channels."""
    if choices.channel and count > 1:
        raise InputError(f"it holds {count} channels, so --as cannot name them: leave it out")
    if not (channel := choices.channel or own):
        raise InputError("it does not name its channel: add --as, such as --as XX.SITE..HDH")
    return channel


def spectrum_weights(bins: Parts, choices: Choices, notes: list[str]) -> dict[str, Floats]:
    """Choose the bands that a spectrum gives, and note those that it cannot give."""
    wanted = choices.bands or choices.configured
    weights = bins.weights(wanted)
    if absent := [band.name for band in wanted if band.name not in weights]:
        notes.append(f"Bands {', '.join(absent)} are left out, as the spectra do not cover them.")
    if not choices.bands and bins.low_hz[0] <= 0:
        lowest_hz = LEAKY_BINS * (bins.high_hz[0] - bins.low_hz[0])
        for band in wanted:
            if band.low_hz < lowest_hz and weights.pop(band.name, None) is not None:
                notes.append(
                    f"Band {band.name} is left out, as sound below 1 Hz leaks into the lowest bins of "
                    "such spectra. --band imports it all the same."
                )
    return weights
