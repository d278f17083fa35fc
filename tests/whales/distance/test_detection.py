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


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_range_on_a_cutpoint_keeps_its_bin_in_any_unit(kind):
    metres = np.ceil(np.random.default_rng(3).rayleigh(700, 400) / 300) * 300
    expected = fit_detection(metres, 1800, "half-normal", np.arange(7) * 300)
    found = fit_detection((metres / 1000).astype(kind), 6 * 0.3, "half-normal", np.arange(7) * 0.3)
    assert (found.n, found.pa) == pytest.approx((expected.n, expected.pa))


def test_the_truncation_may_be_an_inner_cutpoint():
    r = np.random.default_rng(4).rayleigh(20, 300)
    inner, outer = (fit_detection(r, 40, "half-normal", range(0, end, 10)) for end in (90, 50))
    assert (inner.n, inner.pa) == (outer.n, outer.pa)


def test_every_way_of_marking_a_missing_distance_counts():
    r = np.random.default_rng(5).rayleigh(20, 100).round(1).tolist()
    marked = [[*r, mark] for mark in (None, np.nan, pd.NA, pd.NaT, "NA", " ")]
    marked += [pd.Series([*r, None], dtype=kind) for kind in ("Float64", "float64[pyarrow]", "object")]
    marked += [np.ma.masked_equal([*r, fill], fill) for fill in (-9999, 1.234)]
    assert {fit_detection(values, 60, "half-normal").pa for values in marked} == {
        fit_detection(r, 60, "half-normal").pa
    }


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
        (([1, "far"], 10), "must be numbers"),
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
