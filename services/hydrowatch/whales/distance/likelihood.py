"""The likelihood of the joint model: that of each call's place, given its day, SLNR bin, noise and layout.

Loud calls thereby show the density, and faint ones the localization function. The number of calls plays no
part. The parameters are θ of ``joint``, and the heights of the bumps in each period, (periods, bumps).
"""

from typing import NamedTuple

import numpy as np

from hydrowatch.whales.distance import surface
from hydrowatch.whales.distance.joint import FLEXIBLE, LayoutView, Parameters, Rates
from hydrowatch.whales.distance.survey import ClassifiedCalls, Survey

_NOISE_CLASSES = 3
_LOUD_SHARE = 0.3
"""This share of the calls, the loudest, sets the direction of the map's strips."""


class LayoutCounts(NamedTuple):
    """The calls under one layout, in groups of one SLNR bin and one class of noise."""

    view: LayoutView
    kind: np.ndarray
    louder: np.ndarray
    """The group's mean noise less the site's, in widths of an SLNR bin."""
    by_cell: np.ndarray
    """(groups, cells)"""
    by_period: np.ndarray
    """(periods, groups)"""


class Curves(NamedTuple):
    """The rates under one layout, and their sums over each patch."""

    rates: Rates
    by_patch: np.ndarray
    log_likelihood: float
    """The part of the log-likelihood that does not depend on the map."""


class Derivatives(NamedTuple):
    """The gradient and the blocks of the Fisher information."""

    by_theta: np.ndarray
    by_heights: np.ndarray
    theta: np.ndarray
    heights: np.ndarray
    """(periods, bumps, bumps)"""
    crossed: np.ndarray
    """(periods, bumps, θ)"""


class Likelihood:
    """The likelihood of a site's calls. ``noise_db`` is the mean noise to which the curves refer.

    ``most`` limits both the number of periods and that of layouts. The layouts with the most calls are used.
    """

    def __init__(self, survey: Survey, calls: ClassifiedCalls, key: str, noise_db: float, most: int) -> None:
        self.survey, self.key, cells = survey, key, survey.cells
        calls = calls.take((calls.kind >= 0) & (calls.cell >= 0))
        self.periods = surface.MapPeriods.of(calls.time_ns, most if key == FLEXIBLE else 1)
        period, periods = self.periods.at(calls.time_ns), len(self.periods.number)
        louder = (calls.hour_db - noise_db) / survey.settings.slnr_bin_db * (key == FLEXIBLE)
        limits = np.quantile(louder, np.arange(1, _NOISE_CLASSES) / _NOISE_CLASSES) if len(louder) else []
        group = calls.kind * _NOISE_CLASSES + np.searchsorted(limits, louder)
        self.counts: list[LayoutCounts] = []
        self.by_patch = np.zeros((periods, len(cells.patch_km2)))
        loud = calls.kind >= (np.quantile(calls.kind, 1 - _LOUD_SHARE) if len(louder) else 0)
        loud_calls = cross_table(period[loud], cells.patch[calls.cell[loud]], self.by_patch.shape)
        busy = np.bincount(calls.layout)
        for number in np.argsort(-busy, kind="stable")[: min(most, np.count_nonzero(busy))]:
            view = LayoutView(cells, calls.layouts[number], survey.settings.max_range_m)
            own = np.flatnonzero((calls.layout == number) & (view.area_km2[calls.cell] > 0))
            sizes = np.bincount(group[own])
            groups, member = np.flatnonzero(sizes), np.cumsum(sizes > 0)[group[own]] - 1
            self.counts.append(
                LayoutCounts(
                    view,
                    groups // _NOISE_CLASSES,
                    np.bincount(member, louder[own]) / sizes[groups],
                    cross_table(member, calls.cell[own], (len(groups), len(cells))),
                    cross_table(period[own], member, (periods, len(groups))),
                )
            )
            self.by_patch += cross_table(period[own], cells.patch[calls.cell[own]], self.by_patch.shape)
        families = surface.bump_families(cells, loud_calls) if key == FLEXIBLE else []
        self.bumps = np.hstack([np.zeros((len(cells.patch_km2), 0)), *families])
        self.family = np.repeat(np.arange(len(families)), [own.shape[1] for own in families])
        """The family of each bump."""

    def curves(self, theta: np.ndarray) -> list[Curves]:
        at, found = Parameters.of(theta, self.survey.bins), []
        for counts in self.counts:
            rates, seen = counts.view.rates(self.key, at, counts.kind, counts.louder), counts.by_cell > 0
            value = counts.by_cell[seen] @ np.log(rates.area_km2[seen])
            found.append(Curves(rates, self.survey.cells.by_patch(rates.area_km2), float(value)))
        return found

    def value(self, curves: list[Curves], heights: np.ndarray) -> float:
        log_density = heights @ self.bumps.T
        return float(np.vdot(self.by_patch, log_density)) + sum(
            own.log_likelihood
            - float(np.vdot(counts.by_period, np.log(np.exp(log_density) @ own.by_patch.T)))
            for counts, own in zip(self.counts, curves, strict=True)
        )

    def expected(self, curves: list[Curves], heights: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Spread the calls as the model would. Return each layout's ``by_cell``, and ``by_patch``."""
        density, by_cell, by_patch = np.exp(heights @ self.bumps.T), [], np.zeros_like(self.by_patch)
        for counts, own in zip(self.counts, curves, strict=True):
            per_rate = counts.by_period / (density @ own.by_patch.T)
            by_cell.append(own.rates.area_km2 * (per_rate.T @ density)[:, self.survey.cells.patch])
            by_patch += density * (per_rate @ own.by_patch)
        return by_cell, by_patch

    def derivatives(self, curves: list[Curves], heights: np.ndarray, with_theta: bool) -> Derivatives:
        """Without ``with_theta``, all parts that concern θ are left at zero."""
        bumps, density, size = self.bumps, np.exp(heights @ self.bumps.T), Parameters.size(self.survey.bins)
        by_cell, by_patch = self.expected(curves, heights)
        gradient, information = np.zeros(size), np.zeros((size, size))
        blocks = np.array([root.T @ root for root in (bumps * due[:, None] for due in np.sqrt(by_patch))])
        crossed = np.zeros((*heights.shape, size))
        for counts, (rates, own, _), due in zip(self.counts, curves, by_cell, strict=True):
            scores, jacobian = rates.scores, rates.jacobian
            if with_theta:
                gradient += np.tensordot((scores @ (counts.by_cell - due)[..., None])[..., 0], jacobian)
                information += (jacobian.mT @ ((scores * due[:, None]) @ scores.mT) @ jacobian).sum(0)
                slopes = self.survey.cells.by_patch(scores * rates.area_km2[:, None])
            for t in np.flatnonzero(counts.by_period.any(1)):
                at = np.flatnonzero(counts.by_period[t])
                calls, total, local = (
                    counts.by_period[t, at],
                    own[at] @ density[t],
                    bumps * density[t, :, None],
                )
                mean_bump = own[at] @ local / total[:, None]
                blocks[t] -= (mean_bump.T * calls) @ mean_bump
                if with_theta:
                    slope = slopes[at] / total[:, None, None]
                    mean_score = ((slope @ density[t])[:, None] @ jacobian[at])[:, 0]
                    information -= (mean_score.T * calls) @ mean_score
                    products = np.tensordot(slope, local, 1) * calls[:, None, None]
                    crossed[t] += np.tensordot(products, jacobian[at], ((0, 1), (0, 1)))
                    crossed[t] -= (mean_bump.T * calls) @ mean_score
        return Derivatives(gradient, (self.by_patch - by_patch) @ bumps, information, blocks, crossed)

    def dispersion(self, curves: list[Curves], heights: np.ndarray, fitted: float) -> float:
        """Return how many times more the calls in squares of sea scatter than independent ones would.

        Bouts raise it. The likelihood is divided by it, so that a bout is not taken for a rich patch.
        ``fitted`` is the effective number of heights that the calls determine.
        """
        cells = self.survey.cells
        square = np.unique_inverse(np.round(cells.patch_place / (2 * cells.patch_m))).inverse_indices
        both = self.by_patch, self.expected(curves, heights)[1]
        seen, due = (np.array([np.bincount(square, period) for period in calls]) for calls in both)
        degrees = np.sum(due / (due + 1))
        return max(1.0, float(np.sum((seen - due) ** 2 / (due + 1)) / max(degrees - fitted, degrees / 2, 1)))


def cross_table(row: np.ndarray, column: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Count how often each pair of a row and a column occurs."""
    return np.bincount(row * shape[1] + column, minlength=shape[0] * shape[1]).reshape(shape).astype(float)
