"""The analysis of Robinson et al. (2023): a baseline fitted up to a date, and the weeks that followed."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hydrowatch.core.times import week_ns
from hydrowatch.noise.forecaster.backtest import Backtest
from hydrowatch.noise.forecaster.baseline import FittedBaseline, fit_baseline
from hydrowatch.noise.forecaster.usable import UsableWeeks


@dataclass
class FrozenFit:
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


def frozen_fit(test: Backtest) -> FrozenFit | None:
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
    steps += tuple(UsableWeeks(test.history.weeks, test.history.log).changes(0, max(test.history.weeks)))
    starts = [int(levels.index.searchsorted(pd.Timestamp(week_ns(step)))) for step in steps]
    first = max((start for start in starts if cut - start >= needed), default=0)
    return FrozenFit(fit_baseline(levels.iloc[first:cut]), levels.iloc[cut:])
