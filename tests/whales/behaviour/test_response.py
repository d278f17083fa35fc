"""Planted responses of source level and call density."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.times import DAY, HOUR, MINUTE
from hydrowatch.simulate.calls import with_outage
from hydrowatch.tables import write_table
from hydrowatch.whales.behaviour import regression, results
from hydrowatch.whales.behaviour.findings import findings
from hydrowatch.whales.behaviour.study import Study
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.sensors import read_sensors
from hydrowatch.whales.distance.survey import Survey
from tests.support import NOW, hydrowatch
from tests.whales.behaviour.seasons import SEASONS, Season, study


def slopes(*season, **settings):
    """Return the rows of source level as heard and unmasked, and of density."""
    table = results.slopes(study(*season, **settings)).query("range_m == 30000 or quantity == 'log_density'")
    return list(table.itertuples())


def test_masking_alone_gives_a_slope_that_is_not_called_behaviour():
    heard, unmasked, density = slopes(*SEASONS["loud"].simulate(1))
    assert heard.slope > 2 * heard.slope_se
    assert heard.finding == "masked"
    assert (unmasked.slope, density.slope) == pytest.approx((0, 0), abs=0.05)
    assert {unmasked.finding, density.finding} <= {"none-found", "may-be-masking"}


def test_a_planted_slope_is_recovered_also_from_skewed_levels():
    _, unmasked, _ = slopes(*Season(lombard=0.6, shape="skewed", days=14, swing=2).simulate(2))
    assert (unmasked.slope, unmasked.finding) == (pytest.approx(0.6, abs=0.04), "rises")


@pytest.mark.parametrize("with_record", [True, False])
@pytest.mark.parametrize(("name", "most_error"), [("migration", 0.008), ("bouts", 0.04), ("daily", 0.012)])
def test_the_date_bouts_and_the_hour_of_day_do_not_bias_the_density_slope(name, most_error, with_record):
    calls, sensors, record = SEASONS[name].simulate(1)
    # Without source levels only the density is fitted, which keeps this quick.
    *_, row = slopes(calls.assign(discrepancy_db=99), sensors, record if with_record else None)
    assert abs(row.slope - SEASONS[name].slope) < 2 * row.slope_se < 2 * most_error


@pytest.mark.parametrize("with_record", [True, False])
def test_an_array_that_dies_in_every_storm_shows_no_response(with_record):
    calls, sensors, record = Season(days=21).simulate(1)
    dead = record["noise_level_db"] > 83
    alive = ~(calls["time_ns"] - calls["time_ns"] % (HOUR // 6)).isin(record["time_ns"][dead])
    *_, row = slopes(calls[alive], sensors, record[~dead] if with_record else None)
    assert abs(row.slope) < 2.5 * row.slope_se < 0.04


def test_effort_is_the_area_of_the_sensors_that_work(tmp_path):
    calls, sensors, record = Season(days=2).simulate(1)
    second_day = calls["time_ns"].min() // DAY * DAY + DAY
    write_table(with_outage(sensors, ["S1", "S2"], second_day, second_day + DAY), tmp_path / "sensors.csv")
    survey = Survey(read_sensors(tmp_path / "sensors.csv")["default"], CallsSettings())
    for noise in (None, NoiseRecord.of(record, HOUR // 6)):
        found = Study("default", survey, calls, noise).windows
        discs = found.effort / (found.length_ns / MINUTE * np.pi * 3.5**2)
        assert discs == pytest.approx(np.where(found.start_ns < second_day, 7, 5))


def test_whales_that_arrive_in_the_middle_of_the_record_still_show_their_response():
    calls, sensors, record = Season(slope=0.06, days=20).simulate(1)
    *_, row = slopes(calls[calls["time_ns"] > calls["time_ns"].min() + 10 * DAY], sensors, record)
    assert abs(row.slope - 0.06) < 2 * row.slope_se < 0.03


def test_noise_that_only_follows_the_date_gives_no_finding():
    calls, sensors, record = Season(swing=0.02, trend_db=10, migration=2, days=21).simulate(1)
    assert slopes(calls, sensors, record)[-1].finding == "none-found"


def test_without_a_localization_function_nothing_is_called_behaviour():
    found = study(*Season(noise_db=95, swing=1.5).simulate(1), min_calls=10**6)
    assert [finding.answer[:13] for finding in findings(results.slopes(found))] == ["It is unknown"] * 2
    assert found.densities(NOW, None)["reference_density"].isna().all()


def test_unmasking_restores_the_distribution_of_source_levels():
    cells = results.distributions(study(*Season(noise_db=85, swing=0.8).simulate(3))).query(
        "range_m == 30000"
    )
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
    time_ns = np.arange(4000) * DAY // 400
    fit = regression.regress(family, 85 + 15 * x, 115 + 15 * y, time_ns, np.ones(4000, int)).best
    assert set(fit.terms) == terms
    slope, error = fit.sensitivity(92.5, 122.5)
    assert slope == pytest.approx((truth(0.5001, 0.5) - truth(0.5, 0.5)) / 0.0015, abs=3 * error[0] + 1e-9)


@pytest.fixture(scope="module")
def responsive():
    """Whales that call 4% more per dB of noise, and during a survey half as much for each 20 dB of cSEL."""

    return Season(slope=0.04, lombard=0.6, swing=1.5, days=10, density=3e-3, airguns=True).simulate(4)


def test_call_density_responds_as_planted_and_the_correction_undoes_it(responsive):
    found = study(*responsive, window="1d")
    calm, exposed = results.slopes(found).query("quantity == 'log_density'").itertuples()
    assert (calm.slope, exposed.slope) == pytest.approx((0.04, 0.04), abs=0.008)
    assert exposed.csel_slope == pytest.approx(np.log(0.5) / 20, abs=0.008)
    days = found.densities(NOW, 80)
    assert days["density"][5:].mean() < 0.85 * days["density"][:5].mean()
    assert days["reference_density"].to_numpy() == pytest.approx(3e-3, rel=0.1)


def save(folder, calls, sensors, record, **more):
    time = pd.to_datetime(calls["time_ns"], utc=True)
    calls.drop(columns="time_ns").assign(time=time, **more).to_csv(folder / "calls.csv", index=False)
    sensors.to_csv(folder / "sensors.csv", index=False)
    record.assign(time=pd.to_datetime(record["time_ns"], utc=True)).to_csv(folder / "noise.csv", index=False)
    return (
        "calls",
        "response",
        folder / "calls.csv",
        "--sensors",
        folder / "sensors.csv",
        "-o",
        folder / "out",
    )


def test_the_report_opens_with_its_findings_and_keeps_names_as_text(tmp_path, responsive):
    calls, *rest = responsive
    command = save(tmp_path, calls[::4], *rest, site="<script>x</script>")
    printed = hydrowatch(*command, "--noise", tmp_path / "noise.csv").stdout
    page = (tmp_path / "out/report.html").read_text()
    for answer in ("louder as noise", "more as noise", "less as airgun exposure"):
        assert page.index(f"The whales called {answer} rose.") < page.index("Figure 1.")
        assert answer in printed
    assert "Figure 5." in page
    assert "<script>x" not in page
    table = pd.read_csv(tmp_path / "out/slopes.csv").query("quantity == 'source_level' and unmasked")
    assert table["slope"].to_numpy() == pytest.approx([0.6] * 4, abs=0.08)
    assert pd.read_csv(tmp_path / "out/density.csv")["reference_density"].notna().all()


@pytest.mark.parametrize("count", [1, 20])
def test_too_few_calls_give_reasons_and_no_slopes(tmp_path, responsive, count):
    calls, *rest = responsive
    assert "too few calls" in hydrowatch(*save(tmp_path, calls[:count], *rest)).stdout
    assert pd.read_csv(tmp_path / "out/slopes.csv").empty
