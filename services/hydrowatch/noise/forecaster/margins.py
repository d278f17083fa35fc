"""How large a change, added to a series' real weeks, would have had to be to raise an alert by now."""

from typing import NamedTuple

import numpy as np

from hydrowatch.noise.episodes.deviations import Deviations, ramps, steps
from hydrowatch.noise.episodes.engine import Rule

MARGIN_STEP_WEEKS, MARGIN_DRIFT_WEEKS = 4, 52
"""The step and the drift began this long ago."""


class Margins(NamedTuple):
    """Each pair holds the size that a rise needs, and the size that a drop needs."""

    step_db: tuple[float, float] | None = None
    drift_db_per_year: tuple[float, float] | None = None


def margins(latest: Deviations, rule: Rule, drifts: bool) -> Margins:
    """Return the smallest step, and with ``drifts`` the smallest drift, that would pass the rule by now.

    A fitted size grows by just what is added to the weeks, so this needs no second run.
    """
    weeks, after = latest.weeks, latest.weeks[-1] + 1
    shapes = np.vstack(
        [steps(weeks, [after - MARGIN_STEP_WEEKS]), ramps(weeks, [after - MARGIN_DRIFT_WEEKS])]
    )
    fits = latest.fit(shapes)
    needed = rule.least_db(np.array([False, True]), fits.us * shapes[:, -1]) / shapes[:, -1]
    step, drift = np.round([needed - fits.sizes, needed + fits.sizes], 2).T.tolist()
    return Margins(tuple(step), tuple(drift) if drifts else None)
