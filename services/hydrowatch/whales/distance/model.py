"""The localization function of every SLNR bin, and from it Pa.

By default g is the hazard rate of the range to the nearest sensor. Where the calls clearly favour another
form, or the range to a further sensor, that is taken. The second matters for sparse arrays: a faint call
beside one sensor is lost if no other hears it, so g(0) is not 1 by the nearest range.
"""

import numpy as np
from msgspec import Struct, structs

from hydrowatch.whales.distance.goodness import Goodness, goodness_of_fit
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.smoothing import SmoothFit, integrals, smooth_fit
from hydrowatch.whales.distance.survey import Survey

_FORM_MARGIN, _RANK_MARGIN = 3.0, 10.0
"""The log Bayes factors by which another form, or a further sensor, must win."""
_GIVE_UP_MARGIN = 300.0
"""If a further sensor fits worse by this much, no other form is tried for it."""
_MAX_CV = 0.3
_BLIND, _DOUBTFUL = 0.25, 0.75


class Model(Struct, frozen=True):
    key: str
    rank: int
    """g is a function of the range to the nearest sensor (1), the second nearest (2), and so on."""
    slnr_edges_db: list[float]
    max_range_m: float
    theta: list[float]
    """log σ (in metres) of each bin, then log b of each bin unless the key fixes it."""
    covariance: list[list[float]]
    calls: list[int]
    """This is the number of calls that each bin was fitted to."""
    misfit: list[bool]
    """This marks the bins whose ranges depart from the function significantly and by a large amount."""
    at_sensor: list[float]
    """The chance of localizing a call made right beside a sensor: 1 if the nearest sensor alone decides."""

    @property
    def poor(self) -> np.ndarray:
        """The bins whose Pa is in doubt."""
        return np.logical_or(self.misfit, np.less(self.at_sensor, _DOUBTFUL))

    @property
    def blind(self) -> np.ndarray:
        """Mark the bins in which most calls beside a sensor are missed, so that fainter ones are lost."""
        return np.less(self.at_sensor, _BLIND)

    @property
    def sensor(self) -> str:
        return ("nearest", "second nearest", "third nearest", "fourth nearest")[self.rank - 1]

    @property
    def description(self) -> str:
        return f"{self.key}, by the range to the {self.sensor} sensor"

    def parameters(self) -> np.ndarray:
        """``theta`` with the shape (1 or 2, bins)."""
        return np.reshape(self.theta, (-1, len(self.calls)))

    def g(self, range_m: np.ndarray) -> np.ndarray:
        """The chance of localization: (bins, ranges)."""
        return np.exp(KEYS[self.key].log_g(range_m, self.parameters()[..., None])[0])

    def pa(self, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
        """Pa, (layouts, bins), and the gradient of log Pa by ``theta``, (layouts, bins, len(theta))."""
        cells, slopes = self._integrals(survey)
        total = cells.sum(-1)
        gradient = np.einsum("pgk,kl->gkpl", slopes.sum(-1) / total, np.eye(len(self.calls)))
        return np.minimum(total / survey.area_m2[:, None], 1), gradient.reshape(*total.shape, -1)

    def expected(self, survey: Survey, counts: np.ndarray) -> np.ndarray:
        """How the model would spread the counted calls over range: (bins, rings)."""
        cells, _ = self._integrals(survey)
        return (cells * (counts[0].sum(-1) / cells.sum(-1))[..., None]).sum(0)

    def goodness(self, survey: Survey, counts: np.ndarray) -> list[Goodness]:
        pairs = zip(counts[self.rank - 1].sum(0), self.expected(survey, counts), strict=True)
        return [goodness_of_fit(observed, expected, KEYS[self.key].size) for observed, expected in pairs]

    def _integrals(self, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
        return integrals(KEYS[self.key], self.parameters(), survey.rings[self.rank - 1])


class NoFitError(Exception):
    """The calls give no model that can be trusted. The text says why."""


def fit_model(survey: Survey, counts: np.ndarray) -> Model:
    """Fit to ``survey.count(...)``. The result depends on nothing else, so not on the order of calls."""
    settings, in_bin = survey.settings, counts[0].sum(-1)
    if in_bin.sum() < settings.min_calls:
        raise NoFitError(f"fewer than {settings.min_calls} calls to fit to")
    if np.count_nonzero(counts[0].sum((0, 1))) < 4:
        raise NoFitError("the fit is not identified: the calls lie in fewer than 4 range bins")
    winners = _choose(survey, counts)
    rank, key, fit = winners[-1]
    model = Model(
        key=key,
        rank=rank,
        slnr_edges_db=survey.slnr_edges.tolist(),
        max_range_m=settings.max_range_m,
        theta=fit.theta.ravel().tolist(),
        covariance=fit.covariance.tolist(),
        calls=in_bin.sum(0).tolist(),
        misfit=[],
        at_sensor=[],
    )
    pa, gradient = model.pa(survey)
    overall = np.einsum("gk,gkp->p", in_bin / pa, gradient) / (in_bin / pa).sum()
    if not (cv := np.sqrt(overall @ fit.covariance @ overall)) <= _MAX_CV:
        raise NoFitError(f"the fit is not identified: it leaves the density uncertain by {cv:.0%}")
    misfit = [test.p_value < 1e-4 and test.largest_gap > 0.03 for test in model.goodness(survey, counts)]
    sensors = survey.layouts[main_layout(counts)].sensors @ [1, 1j]
    spacing = np.sort(np.abs(sensors[:, None] - sensors))
    # Neighbouring ranks can fit almost equally well and differ here, so the most doubtful one holds.
    at_sensor = [
        np.exp(KEYS[k].log_g(spacing[:, n - 1], f.theta[..., None])[0]).mean(1) for n, k, f in winners
    ]
    return structs.replace(model, misfit=misfit, at_sensor=np.min(at_sensor, axis=0).tolist())


def main_layout(counts: np.ndarray) -> int:
    """The layout of sensors that localized the most calls."""
    return int(counts[0].sum((1, 2)).argmax())


def _choose(survey: Survey, counts: np.ndarray) -> list[tuple[int, str, SmoothFit]]:
    """The best form for each sensor in turn, for as long as a further one fits clearly better."""
    settings = survey.settings
    if settings.limiting_sensor > survey.ranks:
        raise NoFitError(
            f"limiting_sensor is {settings.limiting_sensor}, but at times only {survey.ranks} work"
        )
    keys = list(KEYS) if settings.key == "best" else [settings.key]
    best, record, winners = None, -np.inf, []
    for rank in [settings.limiting_sensor] if settings.limiting_sensor else range(1, survey.ranks + 1):
        # A further sensor gets its trial with the form that has won so far.
        for key in sorted(keys, key=lambda key: not best or key != best[1]):
            if fit := smooth_fit(KEYS[key], survey.rings[rank - 1], counts[rank - 1], settings.slnr_bin_db):
                score = fit.evidence - _FORM_MARGIN * (key != "hazard-rate") - _RANK_MARGIN * rank
                if score > record:
                    best, record = (rank, key, fit), score
                elif best and best[0] < rank and score < record - _GIVE_UP_MARGIN:
                    break
        if not best or best[0] < rank:
            break
        winners.append(best)
    if not best:
        raise NoFitError("the fit did not converge")
    return winners
