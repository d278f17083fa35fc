import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from hydrowatch import fit_detection
from hydrowatch.core.errors import InputError
from hydrowatch.simulate.calls import zigzag
from hydrowatch.whales.distance.detection import FitWarning
from hydrowatch.whales.distance.keys import KEYS


def test_every_published_fit_of_r_distance_is_reproduced(data):
    cases = json.loads((data / "distance" / "published_fits.json").read_text(), parse_float=Decimal)
    assert len(cases) == 13
    for case in cases:
        distances = pd.read_csv(data / "distance" / case["file"])["distance"]
        fit = fit_detection(distances, float(case["truncation"]), case["key"], case["cutpoints"])
        ours = {
            "lnl": fit.log_likelihood,
            "aic": fit.aic,
            "Pa": fit.pa,
            "Pa_se": fit.pa_se,
            "Nhat": fit.n / fit.pa,
        }
        assert fit.converged
        for name, value in case["published"].items():
            digits = 0.5 * 10.0 ** value.as_tuple().exponent
            allowed = max(digits, 0.001 if name in ("lnl", "aic") else 0.001 * float(value))
            assert ours[name] == pytest.approx(float(value), abs=allowed), (case, name)


@pytest.mark.parametrize("cutpoints", [None, np.linspace(0, 30_000, 121)], ids=["exact", "binned"])
def test_an_array_gives_the_share_that_was_really_detected(cutpoints):
    random, sensors = np.random.default_rng(1), zigzag()[["x_m", "y_m"]].to_numpy()
    r = np.linalg.norm(random.uniform(-31_000, 52_000, (100_000, 1, 2)) - sensors, axis=-1).min(1)
    r = r[r <= 30_000]
    heard = r[random.random(len(r)) < 1 - np.exp(-((r / 9000) ** -4))]
    fit = fit_detection(heard, 30_000, cutpoints=cutpoints, availability=sensors)
    assert abs(fit.pa - len(heard) / len(r)) < 3 * fit.pa_se < 0.06 * fit.pa
    assert (np.abs(fit.theta - np.log([9000, 4])) < 3 * fit.theta_se).all()
    assert fit.goodness.p_value > 0.01
    assert fit_detection(heard, 30_000, "half-normal", cutpoints, sensors).goodness.p_value < 1e-6


def test_units_do_not_matter_and_a_zero_distance_does_no_harm():
    r = np.r_[0, np.random.default_rng(2).rayleigh(20, 300)]
    small, large = fit_detection(r / 1e3, 0.06), fit_detection(r * 1e3, 60_000)
    assert (small.pa, small.pa_se) == pytest.approx((large.pa, large.pa_se), rel=1e-4)
    assert np.isfinite(small.log_likelihood)


@pytest.mark.parametrize("key", ["hazard-rate", "half-normal"])
@pytest.mark.parametrize(
    "r", [[5.0] * 40, 10 * np.linspace(0.01, 1, 200) ** 0.4], ids=["all alike", "no decline"]
)
def test_a_fit_that_is_not_identified_says_so(r, key):
    with pytest.warns(FitWarning, match="not identified"):
        fit = fit_detection(r, 10, key)
    assert not fit.converged
    assert np.isnan(fit.pa_se)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -2], 10), "negative"),
        (([20, np.nan], 10), "no distance"),
        (([1, 2], 0), "truncation"),
        (([1, 2], 10, "uniform"), "unknown key"),
        (([1, 2], 10, "half-normal", [0, 5, 8]), "cutpoints"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_detection(*arguments)


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_gradients(key):
    r, theta = np.geomspace(0.1, 5, 9), np.array([0.4, 1.0])[: key.size]
    numeric = approx_fprime(theta, lambda at: key.log_g(r, at)[0], 1e-8).reshape(len(r), -1)
    assert pytest.approx(numeric, rel=1e-4, abs=1e-6) == key.log_g(r, theta)[1].T
