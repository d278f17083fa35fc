"""What the forecaster keeps of a series. Weeks are numbered from the first Monday of 1970."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.noise.episodes.engine import Episode
from hydrowatch.noise.forecaster.kernel import Kernel
from hydrowatch.noise.forecaster.margins import Margins
from hydrowatch.noise.wind import WindCurve


@dataclass
class SeriesFacts:
    """All that a series' results depend on."""

    channel: str
    band: str
    settings: ForecasterSettings
    weeks: dict[int, WeeklyLevels]
    winds_m_s: Mapping[int, float] = field(default_factory=dict)
    """The wind of each week's calmest hours, where it is known."""
    new_sensors_ns: Sequence[int] = ()
    """The times at which the level may step by any amount. Other logged time is already left out."""
    accepts: Sequence[AcceptShift] = ()


class Announced(NamedTuple):
    """What the open episode's alert keeps from when it was raised."""

    raised_ns: int = 0
    """This is an early warning's time, if one came first."""
    model: str = ""
    young: bool = False


class SeriesState(Struct, frozen=True, array_like=True, gc=False):
    """The state of a series after one week, from which the next week is assessed."""

    kernel: Kernel | None = None
    model: str = ""
    outliers: tuple[int, ...] = ()
    past: tuple[tuple[int, int], ...] = ()
    """The first and the after-last week of past episodes. The baseline leaves them out."""
    steps: tuple[int, ...] = ()
    """The weeks in which accepted shifts began."""
    settled: int = 0
    """No new episode can begin before this week."""
    episode: Episode | None = None
    announced: Announced = Announced()
    refit_in: int = 0
    """The number of weeks until the kernel is fitted again."""
    tail_weight: float = 0.1
    """One over the degrees of freedom of the single weeks' Student distribution."""
    wander: bytes = b""
    """For each week of the year, the error in dB of a season that is early or late, as float16."""
    ramps: tuple[tuple[int, int], ...] = ()
    """The first and the after-last week of drifts that are part of the baseline, at a free rate."""
    supposed_seasons: tuple[tuple[int, int, int], ...] = ()
    """The first and after-last week and the sign of young episodes, which were learned as season."""
    marginal: tuple[tuple[int, int], ...] = ()
    """The spans of ``past`` that may have been chance. The kernel is fitted to their weeks too."""
    wind: WindCurve | None = None
    """It is fitted with the kernel. None while the wind is unknown or explains nothing."""


class WeekResult(Struct, frozen=True, array_like=True, gc=False):
    """The outcome of one week."""

    state: SeriesState
    forecast: Forecast | None = None
    baseline: Baseline | None = None
    alerts: tuple[Alert, ...] = ()
    margins: Margins = Margins()
