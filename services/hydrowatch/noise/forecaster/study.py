"""A backtest of many series. Each is one job, and several processes can share them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hydrowatch.core.messages.alerts import AcceptShift
from hydrowatch.core.processes import default_count, start_pool
from hydrowatch.noise.forecaster.backtest import Backtest, onsets_to_plant, plant_shift, run_frozen, run_live
from hydrowatch.noise.forecaster.frozen_fit import FrozenFit, frozen_fit
from hydrowatch.noise.forecaster.history import SeriesHistory

PLOTTED_SERIES = 100


class Studied(NamedTuple):
    test: Backtest
    fit: FrozenFit | None
    """The paper's analysis, for a series that is plotted and has enough weeks."""


@dataclass(frozen=True)
class Study:
    start: int
    """The first week that is tested."""
    accepts: Sequence[AcceptShift]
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
        test = run_frozen(history, self.start) if self.frozen else run_live(history, self.start, self.accepts)
        if self.plant_db:
            onsets = onsets_to_plant(test, self.plant_at)
            test.plantings = [plant_shift(history, onset, self.plant_db, self.accepts) for onset in onsets]
        return Studied(test, frozen_fit(test) if plotted else None)
