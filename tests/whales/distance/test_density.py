import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.simulate.calls import DENSITY, simulate_calls, zigzag
from hydrowatch.whales.distance.saved import save_models
from tests.support import NOW
from tests.whales.distance import weeks as study
from tests.whales.distance.season import CALLS, SENSORS, START, Season

HEADER = "time,x_m,y_m,source_level_db,noise_level_db"
POINT = "sensor,x_m,y_m,start,end\nA,0,0,2020-01-06,2020-01-08\nA,0,0,2020-01-09T12:00Z,2020-01-10\n"


@pytest.mark.parametrize("name", ["zigzag", "irregular, outage"])
def test_noise_does_not_bias_the_density(name):
    weeks = pd.concat(
        [study.season(study.SCENARIOS[name], seed) for seed in range(500, 504)], ignore_index=True
    )
    quiet, loud, rmse = study.score(weeks, "corrected")
    assert max(abs(quiet), abs(loud), rmse) < 0.05
    assert study.coverage(weeks) >= 0.9
    assert (weeks["upper"] - weeks["lower"]).median() < 0.25
    assert min(study.score(weeks, other)[2] for other in ("raw", "pooled")) > 0.4


def test_loud_weeks_with_few_calls_are_right_or_not_ok():
    scenario = study.SCENARIOS["a fiftieth of the calls"]
    weeks = pd.concat([study.season(scenario, seed) for seed in range(500, 504)], ignore_index=True)
    loud = weeks[study.NOISE_DB[weeks["week"]] > 86]
    assert loud.query("status == 'ok'")["corrected"].mean() == pytest.approx(1, abs=0.15)
    assert set(loud["status"]) == {"ok", "poor-fit"}


def test_a_sparse_array_that_needs_two_sensors_is_right_or_says_masked():
    weeks = study.season(study.SCENARIOS["SNR 8 dB at two, 7 km apart"], 500)
    assert "second nearest" in weeks["model"][0]
    assert weeks["status"][study.LOUD[-1]] == "masked"
    assert weeks.query("status == 'ok'")["corrected"].tolist() == pytest.approx([1] * 11, abs=0.15)


def test_a_small_case_by_hand(tmp_path):
    rows = [
        "2020-01-06T01:00Z,1000,0,150,80,30,100",
        "2020-01-06T01:00Z,1000,0,150,80,30,100",
        "2020-01-06T02:00Z,0,3500,140.1,88.1,20,170",
        "2020-01-06T03:00Z,0,9000,150,,,",
        "2020-01-06T04:00Z,0,9000,130,80,30,100",
        "2020-01-06T05:00Z,0,30001,150,80,30,100",
        "2020-01-06T06:00Z,0,100,150,80,30,171",
        "2020-01-08T06:00Z,0,100,150,80,30,100",
        "2020-01-09T18:00Z,0,100,150,80,30,100",
    ]
    table = Season(tmp_path, "\n".join([HEADER + ",low_hz,high_hz", *rows]), POINT).density()
    assert table["status"].tolist() == ["near-range", "silent", "no-effort", "near-range"]
    assert table["effort_minutes"].tolist() == [1440, 1440, 0, 720]
    counts = table.loc[0, ["calls", "near_calls", "unrated", "under_floor", "out_of_range", "out_of_band"]]
    assert counts.tolist() == [3, 2, 1, 1, 1, 1]
    assert table["measured_density"][0] == pytest.approx(3 / (np.pi * 30**2 * 1440))
    in_calls = table[["density", "lower", "upper"]].mul(np.pi * 3.5**2 * table["effort_minutes"], axis=0)
    for row, n in ((0, 2), (3, 1)):
        exact = [n, chi2.ppf(0.025, 2 * n) / 2, chi2.ppf(0.975, 2 * n + 2) / 2]
        assert in_calls.loc[row].tolist() == pytest.approx(exact)
    assert in_calls.loc[1].tolist() == pytest.approx([np.nan, 0, np.nan], nan_ok=True)
    assert in_calls.loc[2].isna().all()
    assert table["note"][0] == "fewer than 200 calls to fit to"


def test_short_windows_add_up_to_long_ones_and_cover_the_truth(tmp_path):
    short, week = (Season(tmp_path, window=window).density() for window in ("10min", "7d"))
    assert np.average(short["density"], weights=short["effort_minutes"]) * len(short) / 1008 == pytest.approx(
        week["density"][0], rel=1e-9
    )
    assert week["window_start"].tolist() == [pd.Timestamp("2020-08-03", tz="UTC")]
    empty = short[short["calls"] == 0]
    assert len(empty) > 50
    assert ((empty["density"] == 0) & (empty["lower"] == 0) & (empty["upper"] > 0)).all()
    assert ((short["lower"] <= DENSITY) & (short["upper"] >= DENSITY)).mean() > 0.9


def test_a_record_that_starts_late_in_a_week_is_not_diluted(tmp_path):
    calls = simulate_calls(zigzag(), START + 4 * times.DAY, [82] * 5, 1, period_ns=times.DAY)
    table = Season(tmp_path, calls, zigzag(), window="7d").density()
    assert table["effort_minutes"].tolist() == pytest.approx([3 * 1440, 2 * 1440], rel=0.01)
    assert table["density"].tolist() == pytest.approx([DENSITY] * 2, rel=0.15)


def test_one_sensor_left_is_no_effort_and_a_planned_end_makes_no_zeros(tmp_path):
    periods = ["A,0,0,2020-01-06,2020-01-07", "A,0,0,2020-01-08,", "B,900,0,2020-01-06,2020-01-20"]
    sensors = "\n".join(["sensor,x_m,y_m,start,end", *periods])
    season = Season(tmp_path, HEADER + "\n2020-01-09T01:00Z,1,1,150,80", sensors)
    early = season.density(times.parse("2020-01-10"))
    assert early["effort_minutes"].tolist() == [1440, 0, 1440, 1440]
    assert len(season.density()) == 14


def test_stray_dates_add_no_windows(tmp_path):
    strays = CALLS[:4].assign(
        time=pd.to_datetime(["1970-01-01", "2099-01-01", "1904-01-01", "2000-01-01"], utc=True)
    )
    clean = Season(tmp_path, window="10min").density()
    season = Season(tmp_path, pd.concat([CALLS, strays]), window="10min")
    assert len(season.density()) == len(clean) + 1
    assert season.file().skipped == {"dated before 1971 or over a year ahead": 3}
    with pytest.raises(InputError, match="over 2,000,000 windows"):
        Season(
            tmp_path, sensors=zigzag().assign(start="1980-01-01", end="2021-01-01"), window="10min"
        ).density()


def test_a_window_that_noise_has_masked_says_so(tmp_path):
    table = Season(tmp_path, simulate_calls(zigzag(), START, [84, 106], 2), zigzag(), window="7d").density()
    assert table["status"].tolist() == ["ok", "masked"]
    assert table.loc[1, ["density", "upper"]].isna().all()
    assert 0 < table["lower"][1] < DENSITY
    assert table["under_floor"][1] > 5
    days = Season(tmp_path, simulate_calls(zigzag(), START, [94, 84, 104], 3), zigzag()).density()
    assert set(days["status"][:14]) == {"ok"}
    assert (days["status"][14:] == "masked").sum() >= 6


def test_calls_without_a_noise_level_still_count(tmp_path):
    model = tmp_path / "model.json"
    save_models({site.name: {"": site.model} for site in Season(tmp_path).file().sites()}, model)
    whole = Season(tmp_path, window="7d", model=str(model)).density()
    gaps = CALLS.assign(noise_level_db=CALLS["noise_level_db"].mask(CALLS.index % 4 == 0))
    table = Season(tmp_path, gaps, window="7d", model=str(model)).density()
    assert table["unrated"][0] > 400
    assert table["density"][0] == pytest.approx(whole["density"][0], rel=0.05)


def test_received_levels_give_source_levels_by_the_set_loss(tmp_path):
    header = "time,x_m,y_m,received_level_db,noise_level_db,discrepancy_db"
    calls = "\n".join([header, "2020-01-06,0,10000,95,80,6", "2020-01-07,0,100,95,60,6.1"])
    for settings, expected in (
        ({}, [155, 125]),
        ({"spreading_db": 20, "absorption_db_per_km": 0.1}, [176, 135.01]),
    ):
        (site,) = Season(tmp_path, calls, POINT, **settings).file().sites()
        assert site.calls.source_level_db.tolist() == pytest.approx(expected)
        assert site.calls.level_is_sound.tolist() == [True, False]
        assert site.densities(NOW).windows["calls"].sum() == 2


def test_ranges_that_identify_no_fit_fall_back_and_say_why(tmp_path):
    table = Season(tmp_path, CALLS.assign(x_m=-2000, y_m=0), zigzag()).density()
    assert set(table["status"]) == {"near-range"}
    assert table["note"].str.contains("not identified").all()


def test_calls_that_crowd_in_one_spot_are_not_ok(tmp_path):
    crowd = CALLS[::2].assign(x_m=-15_000 + CALLS["x_m"] / 30, y_m=10_000 + CALLS["y_m"] / 30)
    (status,) = Season(tmp_path, pd.concat([CALLS, crowd]), window="7d").density()["status"]
    assert status in ("poor-fit", "near-range")


def test_a_saved_model_corrects_a_file_too_small_to_fit(tmp_path):
    season, model = Season(tmp_path), tmp_path / "model.json"
    whole = season.density()
    save_models({site.name: {"": site.model} for site in season.file().sites()}, model)
    loud_day = CALLS[CALLS["time"].dt.day == 4]
    table = Season(tmp_path, loud_day, model=str(model)).density()
    assert len(loud_day) < 200
    same = ["calls", "measured_density", "status"]
    assert table.loc[0, same].tolist() == pytest.approx(whole.loc[1, same].tolist())
    assert table["density"][0] == pytest.approx(whole["density"][1], rel=0.1)
    with pytest.raises(InputError, match="other SLNR bins"):
        Season(tmp_path, model=str(model), slnr_floor_db=50).density()


def test_sites_are_kept_apart(tmp_path):
    calls = pd.concat([CALLS.assign(site="north"), CALLS[::2].assign(site="SOUTH")])
    sensors = pd.concat([SENSORS.assign(site=name) for name in ("North", "South", "Unheard")])
    table = Season(tmp_path, calls, sensors, window="7d").density()
    assert table["site"].tolist() == ["North", "South"]
    assert table["calls"][0] == pytest.approx(2 * table["calls"][1], rel=0.02)
    assert ((table["lower"] < [DENSITY, DENSITY / 2]) & (table["upper"] > [DENSITY, DENSITY / 2])).all()
    with pytest.raises(InputError, match="calls name no site"):
        Season(tmp_path, CALLS, sensors).density()


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ("sensor,x_m,y_m\nA,0,0\nA,1,1", "line 3: the sensor is listed twice"),
        ("sensor,x_m,y_m\nA,0,0\nB,1,", "line 3: the sensor has no position"),
        ("sensor,x_m,y_m,start,end\nA,0,0,2020-02-01,2020-01-01", "line 2: the end is not after"),
        ("sensor,lat,lon\nA,70,-143", "must both have"),
        ("sensor,lat,lon\nA,-143,70", "line 2: lat .* is outside -90 to 90"),
    ],
)
def test_bad_sensors(tmp_path, sensors, message):
    with pytest.raises(InputError, match=message):
        Season(tmp_path, sensors=sensors).density()


def test_each_type_of_call_has_its_own_density_over_the_sites_whole_effort(tmp_path):
    """The moans are 8 dB fainter, twice as many, and stop after four days."""
    noise = {"start_ns": START, "period_ns": times.DAY}
    songs = simulate_calls(zigzag(), noise_db=[84] * 6, seed=5, **noise)
    moans = simulate_calls(zigzag(), noise_db=[88] * 4, seed=6, density=2 * DENSITY, **noise)
    moans[["source_level_db", "noise_level_db"]] -= 8
    calls = pd.concat([songs.assign(call_type="song"), moans.assign(call_type="moan")])
    table = Season(tmp_path, calls, zigzag()).density()
    ratios = table.pivot(index="window_start", columns="call_type", values="density") / DENSITY
    assert [ratios["song"].mean(), ratios["moan"][:4].mean()] == pytest.approx([1, 2], rel=0.15)
    assert ratios["moan"][4:].tolist() == [0, 0]
    assert set(table["status"]) == {"ok"}
    pooled = Season(tmp_path, calls, zigzag(), by_type=False).density()
    assert pooled["calls"].tolist() == table.groupby("window_start")["calls"].sum().tolist()


def test_a_type_claims_no_zero_where_the_calls_have_no_type(tmp_path):
    calls = CALLS.assign(call_type=np.where(CALLS["time"].dt.day < 5, "", "song"))
    songs = Season(tmp_path, calls).density().query("call_type == 'song'")
    assert songs["status"].tolist() == ["poor-fit"] * 2 + ["ok"] * 5


def test_calls_of_one_second_give_the_same_density_in_any_order(tmp_path):
    calls = CALLS.assign(time=CALLS["time"].dt.floor("10min"))
    tables = (Season(tmp_path, order).density() for order in (calls, calls.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
