"""Settings of the call service."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from hydrowatch.core import times
from hydrowatch.core.config.base import Positive, PositiveShare, Section

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike

_LevelDb = Annotated[float, Meta(ge=-300, le=300)]
NotNegative = Annotated[float, Meta(ge=0, le=1e12)]

_UNITS = {"m": times.MINUTE, "h": times.HOUR, "d": times.DAY, "w": times.WEEK}
_LENGTH = re.compile(r"(\d{1,6}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.IGNORECASE)


class CallsSettings(Section, frozen=True):
    sensors: str = ""
    """The table of sensors, with their positions and working periods. The call service needs it."""
    model: str = ""
    """A model saved by `calls fit`. Without one, each site's model is fitted to its own calls."""
    land: str = ""
    """Polygons of land to leave out of the area: GeoJSON, or a table of their corners."""
    window: str = "1d"
    """The length of a density window, from 1min to 366d. Whole weeks start on Monday."""
    window_origin: str = ""
    """A time at which a window starts, such as the first day of a season."""
    by_type: bool = True
    """Calls that have a type get a model and a density for each type. False pools them."""
    low_hz: NotNegative = 20
    """Calls that reach below this frequency are left out."""
    high_hz: Positive = 170
    """Calls that reach above this frequency are left out."""
    max_range_m: Positive = 30_000
    """Rmax: calls further than this from the nearest working sensor are left out."""
    near_range_m: Positive = 3_500
    """The near-range estimate takes it that no call is missed within this range."""
    range_bin_m: Positive = 250
    """The width of the narrowest rings of range in which calls are counted. Rings widen further out."""
    max_discrepancy_db: Positive = 6
    """Calls whose sensors disagree by more count for density, but not for source levels."""
    slnr_floor_db: _LevelDb = 52
    """Calls with a lower source-level-to-noise ratio are reported, but not weighted into the density."""
    slnr_top_db: _LevelDb = 90
    """The end of the last SLNR bin, which also takes all calls above it."""
    slnr_bin_db: Positive = 2
    """The width of an SLNR bin."""
    spreading_db: Annotated[float, Meta(ge=0, le=100)] = 15
    """Transmission loss per tenfold range."""
    absorption_db_per_km: NotNegative = 0
    """Transmission loss in proportion to range."""
    loss_offset_db: _LevelDb = 0
    """Transmission loss at 1 m."""
    key: Literal[
        "best", "hazard-rate", "half-normal", "exponential-power", "log-normal", "burr", "log-logistic"
    ] = "best"
    """`best` fits the curve's shape and an uneven density. A named curve takes the density to be even."""
    limiting_sensor: Annotated[int, Meta(ge=0, le=4)] = 0
    """Which sensor's range limits localization: 1 is the nearest, 2 the next. 0 fits it from the calls."""
    min_calls: Annotated[int, Meta(ge=10)] = 200
    """A site with fewer calls gets the near-range estimate."""
    min_sensors: Annotated[int, Meta(ge=1)] = 2
    """Time with fewer working sensors is not effort. A smaller site needs all of its sensors."""
    max_masked_share: PositiveShare = 0.5
    """The array counts as deaf in noise that makes more than this share of the calls too faint to weight."""
    max_silence_days: Positive = 366
    """Where working periods have no start or end, a longer time without calls is not taken for effort."""

    def __post_init__(self) -> None:
        if not times.MINUTE <= self.window_ns <= 366 * times.DAY:
            raise ValueError(f"the window {self.window!r} must be from 1min to 366d, such as 10min, 6h or 7d")
        if self.window_origin:
            times.parse(self.window_origin)
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be under high_hz")
        if not 4 <= self.max_range_m / self.range_bin_m <= 2000:
            raise ValueError("max_range_m must span 4 to 2000 bins of range_bin_m")
        if not 1 <= (self.slnr_top_db - self.slnr_floor_db) / self.slnr_bin_db <= 100:
            raise ValueError("slnr_floor_db to slnr_top_db must span 1 to 100 bins of slnr_bin_db")

    @property
    def window_ns(self) -> int:
        match = _LENGTH.fullmatch(self.window.strip())
        # A capital M may well mean months.
        return int(match[1]) * _UNITS[match[2][0].lower()] if match and match[2] != "M" else 0

    @property
    def origin_ns(self) -> int:
        """The start of window number 0."""
        if self.window_origin:
            return times.parse(self.window_origin) % self.window_ns
        return 0 if self.window_ns % times.WEEK else times.FIRST_MONDAY

    def transmission_loss_db(self, range_m: "ArrayLike") -> "ndarray":
        """Source level less received level."""
        import numpy as np

        r = np.maximum(range_m, 1.0)
        return self.loss_offset_db + self.spreading_db * np.log10(r) + self.absorption_db_per_km * r / 1000
