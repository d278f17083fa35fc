"""What the forecaster keeps of a series. Weeks are numbered from the first Monday of 1970."""

from typing import NamedTuple, Self

from msgspec import Struct

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, WEEK
from hydrowatch.noise.episodes.engine import Episode
from hydrowatch.noise.forecaster.allowance import Allowance
from hydrowatch.noise.forecaster.margins import Margins


class Day(NamedTuple):
    start_ns: int
    until_ns: int
    p10: float
    minutes: int


class Week(Struct, frozen=True, array_like=True, gc=False):
    """The fields of a ``WeeklyLevels`` message that the forecaster's results depend on."""

    p10: float | None = None
    closed: bool = True
    calibrations: tuple[str, ...] = ()
    coverage: float | None = None
    unusable_minutes: int = 0
    days: tuple[Day, ...] = ()
    imported_p10: float | None = None
    imported_from: str = ""

    @classmethod
    def of(cls, levels: WeeklyLevels) -> Self:
        closed = levels.status != "provisional"
        starts = range(levels.week_ns, levels.week_ns + WEEK, DAY)
        until_ns = levels.until_ns if levels.until_ns and not closed else starts.stop
        days = tuple(
            Day(start, min(start + DAY, until_ns), p10, minutes)
            for start, p10, minutes in zip(starts, levels.daily_p10, levels.daily_minutes, strict=False)
            if p10 is not None
        )
        p10 = levels.p10 if closed else None
        state = (tuple(levels.calibrations), levels.coverage, levels.unusable_minutes)
        return cls(p10, closed, *state, days, levels.imported_p10, levels.imported_from)


class Announced(NamedTuple):
    """What the open episode's alert keeps from when it was raised."""

    raised_ns: int = 0
    """This is an early warning's time, if one came first."""
    model: str = ""
    young: bool = False


class SeriesState(Struct, frozen=True, array_like=True, gc=False):
    """The state of a series after one week, from which the next week is assessed."""

    kernel: tuple[float, ...] | None = None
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
    wind: Allowance | None = None
    """It is fitted with the kernel. None while the wind is unknown or explains nothing."""


class WeekResult(Struct, frozen=True, array_like=True, gc=False):
    """The outcome of one week."""

    state: SeriesState
    forecast: Forecast | None = None
    baseline: Baseline | None = None
    alerts: tuple[Alert, ...] = ()
    margins: Margins = Margins()
