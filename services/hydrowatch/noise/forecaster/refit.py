"""When the live baseline's parameters are fitted again, to which weeks, and what is kept of the fit."""

from hashlib import sha256

import numpy as np
from msgspec.structs import replace
from numpy.linalg import LinAlgError

from hydrowatch.core.messages.baselines import Baseline
from hydrowatch.core.times import iso_date, week_ns
from hydrowatch.noise.forecaster.allowance import Allowance
from hydrowatch.noise.forecaster.effects import Effects
from hydrowatch.noise.forecaster.kernel import MIN_WEEKS, Array, Indices, Kernel
from hydrowatch.noise.forecaster.records import SeriesState

_REFIT_WEEKS = (3, 26)
"""The least and the most weeks between fits of the kernel."""


def learn(
    now: int,
    weeks: Indices,
    levels: Array,
    winds_m_s: Array,
    effects: Effects,
    state: SeriesState,
    baseline: Baseline,
) -> SeriesState:
    """Refit if that is due after week ``now``, and describe the model in force in ``baseline``."""
    due = state.kernel is None or state.refit_in <= 1
    state = replace(state, refit_in=state.refit_in - 1)
    if due:
        try:
            state = _refit(now, weeks, levels, winds_m_s, effects, state)
        except (LinAlgError, ArithmeticError) as error:
            baseline.status, baseline.note = "failed", str(error)
    baseline.weeks, baseline.model = len(weeks), state.model or None
    values = zip(Kernel._fields, state.kernel or (), strict=False)
    baseline.parameters = {name: round(value, 4) for name, value in values}
    return state


def _refit(
    now: int, weeks: Indices, levels: Array, winds_m_s: Array, effects: Effects, state: SeriesState
) -> SeriesState:
    from hydrowatch.noise.forecaster.training import train  # until now, no compiled code was needed

    if len(weeks) < MIN_WEEKS:
        raise ArithmeticError(f"only {len(weeks)} weeks lie outside episodes")
    if wind := Allowance.fit(weeks, levels, winds_m_s):
        levels = levels - wind.curve.added_db(winds_m_s)
    fitted = train(weeks, levels, effects, Kernel(*state.kernel) if state.kernel else None)
    digest = sha256(repr([f"{value:.3g}" for value in fitted.kernel]).encode()).hexdigest()[:6]
    # The latest weeks may yet turn out to be a step, so the fit does not decide whether they are outliers.
    undecided = min(weeks[-2], state.episode.raised if state.episode else now)
    outliers = fitted.outliers[fitted.outliers < undecided].tolist()
    return replace(
        state,
        kernel=tuple(fitted.kernel),
        model=f"{iso_date(week_ns(now))}.{digest}",
        refit_in=int(np.clip(len(weeks) // 6, *_REFIT_WEEKS)),
        outliers=(*outliers, *(week for week in state.outliers if week >= undecided)),
        tail_weight=fitted.tail_weight,
        wander=fitted.wander,
        wind=wind,
    )
