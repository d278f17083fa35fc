"""A backtest of many series. Each is one job, and several processes can share them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from hydrowatch.core.processes import default_count, start_pool
from hydrowatch.core.times import week_ns
from hydrowatch.noise.forecaster.backtest import Backtest, onsets_to_plant, plant_shift, run_frozen, run_live
from hydrowatch.noise.forecaster.baseline import FittedBaseline, fit_baseline
from hydrowatch.noise.forecaster.history import SeriesHistory
from hydrowatch.noise.forecaster.usable import UsableWeeks

PLOTTED_SERIES = 100


@dataclass
class FrozenFit:
    """The analysis of Robinson et al. (2023): a baseline fitted up to a date, and the weeks that followed."""

    baseline: FittedBaseline
    later: pd.Series
    """The levels that the baseline has not seen."""

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Predictions and components for every week, gaps included."""
        known = self.baseline.observed.index.append(self.later.index)
        weeks = pd.date_range(known[0], known[-1], freq="7D")
        return self.baseline.predict(weeks).join(self.baseline.components(weeks))

    @property
    def last_fitted(self) -> pd.Timestamp:
        return self.baseline.observed.index[-1]


def _frozen_fit(test: Backtest) -> FrozenFit | None:
    """Fit the baseline to the weeks before the test, or to the first year if those are too few."""
    levels, needed = test.levels(), test.history.settings.learning_weeks
    cut = int(levels.index.searchsorted(pd.Timestamp(week_ns(test.start))))
    if test.frozen:
        return FrozenFit(test.frozen, levels.iloc[cut:])
    if len(levels) < needed:
        return None
    # The paper's model has no steps, so it starts after the last one that leaves it enough weeks.
    assessed, cut = test.history.assessed, max(cut, needed)
    steps = assessed[max(assessed)].state.steps if assessed else ()
    steps += tuple(UsableWeeks(test.history).changes(0, max(test.history.weeks)))
    starts = [int(levels.index.searchsorted(pd.Timestamp(week_ns(step)))) for step in steps]
    first = max((start for start in starts if cut - start >= needed), default=0)
    return FrozenFit(fit_baseline(levels.iloc[first:cut]), levels.iloc[cut:])


class Studied(NamedTuple):
    test: Backtest
    fit: FrozenFit | None
    """The paper's analysis, for a series that is plotted and has enough weeks."""


@dataclass(frozen=True)
class BacktestPlan:
    start: int
    """The first week that is tested."""
    frozen: bool = False
    plant_db: float | None = None
    plant_at: int | None = None

    def run(self, histories: Sequence[SeriesHistory], jobs: int | None) -> Iterator[Studied]:
        """Yield the results in the order of the histories."""
        plotted = [place < PLOTTED_SERIES for place in range(len(histories))]
        if (processes := min(jobs or default_count(), len(histories))) == 1:
            yield from map(self._one, histories, plotted)
        else:
            with start_pool(processes) as pool:
                yield from pool.map(self._one, histories, plotted)

    def _one(self, history: SeriesHistory, plotted: bool) -> Studied:
        test = run_frozen(history, self.start) if self.frozen else run_live(history, self.start)
        if self.plant_db:
            onsets = onsets_to_plant(test, self.plant_at)
            test.plantings = [plant_shift(history, onset, self.plant_db) for onset in onsets]
        return Studied(test, _frozen_fit(test) if plotted else None)
