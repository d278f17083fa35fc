"""Settings of the levels and percentiles services."""

from typing import Annotated, Literal

from msgspec import Meta

from hydrowatch.core.config.base import Positive, PositiveShare, Section
from hydrowatch.core.names import band_around, band_edges, band_name

LOWEST_HZ = 1.0


class LevelsSettings(Section, frozen=True):
    bands: tuple[str, ...] = ("1-10", "10-40", "40-70", "70-100", "10-100")
    """The bands that are measured and judged, by their edges in hertz."""
    decidecades: tuple[Positive, ...] = ()
    """Nominal centres in hertz of decidecade bands that get a baseline too. Exports have them all."""
    channels: tuple[str, ...] = ()
    """Patterns such as ``IM.H11*``. If given, exactly these are taken for hydrophones."""
    min_coverage: PositiveShare = 0.5
    """A minute is usable if this share of its samples is."""
    spectrum_max_hz: Annotated[int, Meta(ge=0, le=1_000_000)] = 1_000_000
    """Each minute's spectrum ends here, or where the anti-alias filter begins. 0 keeps no spectra."""
    response_conflict: Literal["refuse", "stages", "sensitivity"] = "refuse"
    """Which to believe if a response's stages and its stated sensitivity disagree."""
    wait_s: Positive = 60
    """An incomplete minute is published after this long without a packet for it."""
    silence_s: Positive = 900
    """A live channel without new data for this long beyond its learned rhythm raises an alert."""
    late_s: Positive = 3600
    """A live channel whose data keeps arriving this much later than its rhythm explains raises an alert."""
    keep_mb: Positive = 256
    """The room, per channel, for records that wait for the rest of their minute or for a response.
    Those of minutes that are still too incomplete to use are kept beyond this limit."""

    def __post_init__(self) -> None:
        if not self.edges():
            raise ValueError("no band is set")
        for name, (low, _) in self.edges().items():
            if low < LOWEST_HZ:
                raise ValueError(f"band {name} starts below {LOWEST_HZ:g} Hz, where microseism leaks in")

    def edges(self) -> dict[str, tuple[float, float]]:
        """Each band's edges in hertz, by its name. Decidecades follow IEC 61260-1, base ten."""
        bands = {band_name(*edges): edges for edges in map(band_edges, self.bands)}
        for nominal in self.decidecades:
            name, low_hz, high_hz = band_around(nominal)
            bands[name] = (low_hz, high_hz)
        return bands


class PercentilesSettings(Section, frozen=True):
    min_coverage: PositiveShare = 0.5
    """A week, day or month has percentiles if its usable minutes are spread over this share of it."""
