"""The fast algebra of the fit, against dense matrices and finite differences."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.simulate.calls import zigzag
from hydrowatch.whales.distance import fitting
from hydrowatch.whales.distance.chain import Chain
from hydrowatch.whales.distance.likelihood import Likelihood
from hydrowatch.whales.distance.sensors import SensorArray
from hydrowatch.whales.distance.survey import Survey
from tests.whales.distance.season import CALLS


@pytest.mark.parametrize("length", [1, 2, 6])
def test_a_chain_equals_its_dense_matrix(length):
    random, size = np.random.default_rng(length), 3
    roots, links = random.normal(size=(length, size, size)), random.random((length - 1, size))
    blocks = roots @ roots.mT + 2 * np.eye(size)
    beside = np.diag(links.ravel(), size)
    covariance = np.linalg.inv(block_diag(*blocks) - beside - beside.T)
    chain, unit = Chain(blocks, links), np.eye(length * size).reshape(length, size, -1)
    assert chain.solve(unit).reshape(covariance.shape) == pytest.approx(covariance)
    root = chain.draw(unit).reshape(covariance.shape)
    assert root @ root.T == pytest.approx(covariance)
    steps = np.diff(unit, axis=0).reshape(-1, length * size)
    own, of_steps = chain.variances()
    assert own.ravel() == pytest.approx(covariance.diagonal())
    assert of_steps.ravel() == pytest.approx(np.diag(steps @ covariance @ steps.T))


def test_the_gradient_and_the_information_are_those_of_the_likelihood():
    """Where the counts are those that the model expects, the information is the negative curvature."""
    sensors, random = zigzag(), np.random.default_rng(0)
    survey = Survey(SensorArray(sensors["sensor"], sensors[["x_m", "y_m"]]), CallsSettings())
    calls = survey.measure(CALLS.assign(time_ns=CALLS["time"].astype("int64")))
    likelihood = Likelihood(survey, calls, "best", 85, 3)
    theta = fitting.start(likelihood, fitting.prior(survey))
    heights = random.normal(0, 0.2, (len(likelihood.by_patch), len(likelihood.family)))
    along = [np.r_[random.normal(size=len(theta) - 1), 0], random.normal(size=heights.shape)]

    def value(step):
        return likelihood.value(likelihood.curves(theta + step * along[0]), heights + step * along[1])

    found = likelihood.derivatives(likelihood.curves(theta), heights, with_theta=True)
    slope = found.by_theta @ along[0] + np.vdot(found.by_heights, along[1])
    assert slope == pytest.approx((value(1e-6) - value(-1e-6)) / 2e-6, rel=1e-4)

    (due,), likelihood.by_patch = likelihood.expected(likelihood.curves(theta), heights)
    likelihood.counts[0].by_cell[:] = due
    information = along[0] @ found.theta @ along[0] + 2 * np.vdot(found.crossed @ along[0], along[1])
    information += np.einsum("ti,tij,tj", along[1], found.heights, along[1])
    assert information == pytest.approx((2 * value(0) - value(1e-3) - value(-1e-3)) / 1e-6, rel=1e-3)
