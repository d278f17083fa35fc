"""Planted responses of source level and call density."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from benchmarks.response import simulate, source_slopes, study
from hydrowatch.whales.behaviour import regression, results
from tests.support import NOW, hydrowatch


@pytest.mark.parametrize(("noise", "hours"), [((65, 95), 300), ((88, 106), 8000)])
def test_masking_alone_gives_a_slope_that_unmasking_removes(noise, hours):
    masked, unmasked = source_slopes(study(*simulate(1, 0, noise, hours=hours)))
    assert masked > 0.08
    assert abs(unmasked) < 0.05


def test_a_planted_slope_is_recovered_also_from_skewed_levels():
    assert source_slopes(study(*simulate(2, 0.6, shape="skewed", hours=300)))[1] == pytest.approx(
        0.6, abs=0.04
    )


def test_unmasking_restores_the_distribution_of_source_levels():
    cells = results.distributions(study(*simulate(3, 0, (80, 90), hours=1000))).query("range_m == 30000")
    assert cells.groupby(["unmasked", "noise_db"])["conditional"].sum().to_numpy() == pytest.approx(0.5)
    masked, unmasked = (4 * cells["joint"] * (cells["source_level_db"] + 1)).groupby(cells["unmasked"]).sum()
    assert masked > 159
    assert unmasked == pytest.approx(157, abs=0.4)


def test_the_truncated_likelihoods_derivatives():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    design = np.column_stack([np.ones(200), x])
    model = regression.TruncatedNormal(x + np.abs(rng.normal(size=200)), design, x, rng.random(200))
    at = np.array([0.3, 0.5, -0.2])
    assert model.score(at) == pytest.approx(approx_fprime(at, model.loglike, centered=True), rel=1e-5)
    assert model.hessian(at) == pytest.approx(approx_hess(at, model.loglike), rel=1e-4)


@pytest.mark.parametrize(
    ("truth", "terms"),
    [
        (lambda x, y: 0 * x, {(0, 0), (1, 0), (0, 1)}),
        (lambda x, y: 5 * x - 4 * x**2 + y, {(0, 0), (1, 0), (2, 0), (0, 1)}),
        (lambda x, y: 3 * x * y, {(0, 0), (1, 0), (0, 1), (1, 1)}),
        (lambda x, y: 9 * x**4, {(0, 1), *((i, 0) for i in range(5))}),
    ],
)
def test_bic_finds_the_terms_and_sensitivity_is_their_derivative(truth, terms):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, 4000))
    family = regression.levels(rng.normal(150 + truth(x, y), 2))
    fit = regression.regress(family, 85 + 15 * x, 115 + 15 * y, np.arange(4000) // 20).best
    assert set(fit.terms) == terms
    slope, error = fit.sensitivity(92.5, 122.5)
    assert slope == pytest.approx((truth(0.5001, 0.5) - truth(0.5, 0.5)) / 0.0015, abs=3 * error[0] + 1e-9)


@pytest.fixture(scope="module")
def responsive():
    """Whales that call 4% more per dB of noise, and during a survey half as much for each 20 dB of cSEL."""

    def rate(noise, csel):
        return (
            3e-3 * np.exp(0.04 * (noise - 80)) * np.where(np.isnan(csel), 1, 1.3 * 0.5 ** ((csel - 100) / 20))
        )

    csel = np.r_[np.full(120, np.nan), np.random.default_rng(0).uniform(100, 135, 120)]
    return simulate(4, 0.6, (70, 90), hours=240, rate=rate, csel=csel)


def test_call_density_responds_as_planted_and_the_correction_undoes_it(responsive):
    found = study(*responsive, window="1d")
    calm, exposed = results.slopes(found).query("quantity == 'log_density'").itertuples()
    assert (calm.slope, exposed.slope) == pytest.approx((0.04, 0.04), abs=0.008)
    assert exposed.csel_slope == pytest.approx(np.log(0.5) / 20, abs=0.008)
    days = found.densities(NOW, 80)
    assert days["density"][5:].mean() < 0.85 * days["density"][:5].mean()
    assert days["reference_density"].to_numpy() == pytest.approx(3e-3, rel=0.1)


def save(folder, calls, sensors, **more):
    time = pd.to_datetime(calls["time_ns"], utc=True)
    calls.drop(columns="time_ns").assign(time=time, **more).to_csv(folder / "calls.csv", index=False)
    sensors.to_csv(folder / "sensors.csv", index=False)
    return (
        "calls",
        "response",
        folder / "calls.csv",
        "--sensors",
        folder / "sensors.csv",
        "-o",
        folder / "out",
    )


def test_the_command_writes_the_papers_figures_and_keeps_names_as_text(tmp_path, responsive):
    calls, sensors = responsive
    hydrowatch(*save(tmp_path, calls[::2], sensors, site="<script>x</script>"))
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<svg") == 6
    assert "<script>" not in page
    slopes = pd.read_csv(tmp_path / "out/slopes.csv").query("quantity == 'source_level' and unmasked")
    assert slopes["slope"].to_numpy() == pytest.approx([0.6] * 4, abs=0.07)
    assert pd.read_csv(tmp_path / "out/density.csv")["reference_density"].notna().all()


def test_too_few_calls_give_reasons_and_no_slopes(tmp_path, responsive):
    calls, sensors = responsive
    assert "too few calls" in hydrowatch(*save(tmp_path, calls[:20], sensors)).stdout
    assert pd.read_csv(tmp_path / "out/slopes.csv").empty
