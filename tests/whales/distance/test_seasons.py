"""Seasons that break the textbook assumptions, with effort from a noise record and without one."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from hydrowatch.core import times
from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK, SensorEffort
from hydrowatch.core.service import Context
from hydrowatch.simulate.calls import DENSITY, zigzag
from hydrowatch.tables import write_table
from hydrowatch.whales.distance.model import Model
from hydrowatch.whales.distance.saved import save_models
from hydrowatch.whales.distance.sensors import SensorArray
from hydrowatch.whales.distance.survey import OUT_OF_RANGE, Survey
from tests.support import Bench
from tests.whales.density.test_service import stored
from tests.whales.distance import seasons
from tests.whales.distance.season import CALLS, START, Season
from tests.whales.distance.test_commands import run


@pytest.mark.parametrize(
    ("season", "array", "form"),
    [
        ("corridor+bouts+short storms+false fixes", "scattered", "hazard rate"),
        ("offshore+storm", "strip", "8 dB at two"),
        ("coast+half dead+louder in noise", "strip", "half-normal"),
    ],
)
def test_ok_days_are_right_and_most_days_are_ok(season, array, form):
    mean, coverage, share_ok = seasons.score(seasons.run(season, array, form, 50))
    assert mean == pytest.approx(1, abs=0.1)
    assert coverage >= 0.88
    assert share_ok >= 0.7


def test_deaf_and_dead_days_are_not_effort_and_without_a_record_are_not_ok(tmp_path):
    season = "all dead+short storms"
    truth = seasons.simulate(tmp_path, season, "strip", "hazard rate", 51)
    watched, unwatched = (seasons.estimate(tmp_path, season, truth, noise) for noise in (True, False))
    stormy, dead = list(range(20, 26)), list(range(28, 35))
    assert watched.index[watched["status"] != "ok"].tolist() == dead
    assert set(watched["status"][dead]) == {"no-effort"}
    assert watched["density"][stormy].mean() == pytest.approx(1, abs=0.1)
    assert unwatched.index[unwatched["status"] != "ok"].tolist() == stormy + dead
    assert unwatched.loc[stormy + dead, ["density", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize(("array", "form"), [("five", "8 dB at two"), ("scattered", "hazard rate")])
def test_sensors_that_die_unrecorded_are_noticed_and_spoil_no_other_day(array, form):
    days = seasons.run("half dead", array, form, 52, with_noise=False)
    assert (days["status"][21:] == "poor-fit").mean() > 0.9
    mean, _, share_ok = seasons.score(days[:21])
    assert mean == pytest.approx(1, abs=0.06)
    assert share_ok > 0.7


def test_the_map_follows_whales_that_move_and_no_sensor_is_blamed():
    days = seasons.run("moves 22 km+as received", "five", "8 dB at two", 53, with_noise=False)
    for half in (days[:21], days[21:]):
        mean, _, share_ok = seasons.score(half)
        assert mean == pytest.approx(1, abs=0.08)
        assert share_ok >= 0.8


def test_loud_days_read_like_quiet_ones_although_levels_hold_their_fading():
    days = seasons.run("as received", "five", "8 dB at two", 54).sort_values("noise_db")
    assert days["density"][-14:].mean() / days["density"][:14].mean() == pytest.approx(1, abs=0.08)


def test_a_saved_model_brings_no_map_into_another_season(tmp_path):
    seasons.simulate(tmp_path, "corridor", "five", "8 dB at two", 55)
    given = [tmp_path / "calls.parquet", "--sensors", tmp_path / "sensors.csv"]
    run("fit", *given, "-o", tmp_path / "model.json")
    truth = seasons.simulate(tmp_path, "offshore", "five", "8 dB at two", 56)
    days = seasons.estimate(tmp_path, "offshore", truth, calls_model=str(tmp_path / "model.json"))
    mean, _, share_ok = seasons.score(days)
    assert mean == pytest.approx(1, abs=0.1)
    assert share_ok >= 0.8


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_an_earlier_release_is_refused_with_the_way_to_refit(tmp_path, version):
    model = {"key": "best", "slnr_edges_db": list(range(52, 91, 2)), "max_range_m": 30_000, "theta": [0] * 63}
    (tmp_path / "model.json").write_text(json.dumps({"version": version, "sites": {"default": model}}))
    with pytest.raises(InputError, match="Fit it anew with `hydrowatch calls fit`"):
        Season(tmp_path, model=str(tmp_path / "model.json")).density()


def test_a_fit_that_cannot_tell_density_from_detection_is_in_doubt():
    """The corridor lies where even loud calls fade. On some arrays the estimate is a quarter too low."""
    runs = [seasons.run("offshore", "scattered", "half-normal", seed) for seed in range(300, 304)]
    for days in runs:
        assert set(days["status"]) == {"poor-fit"} or days["density"].mean() == pytest.approx(1, abs=0.15)
    assert min(days["density"].mean() for days in runs) < 0.85


@pytest.mark.parametrize("case", [("strip", "hazard rate", 57), ("five", "8 dB at two", 58)])
def test_false_fixes_that_nobody_judged_do_not_raise_the_density(case):
    mean, _, share_ok = seasons.score(seasons.run("5% false", *case))
    assert mean == pytest.approx(1, abs=0.08)
    assert share_ok >= 0.8


@pytest.mark.parametrize("seed", [59, 60])
def test_dead_sensors_are_noticed_among_a_hundred_calls_a_day(seed):
    days = seasons.run("half dead+few calls", "strip", "hazard rate", seed, with_noise=False)
    assert (days["status"][21:] == "ok").mean() < 0.2 < 0.7 < (days["status"][:21] == "ok").mean()


def test_calls_that_bearing_errors_bring_in_from_beyond_the_range_are_taken_off():
    mean, coverage, share_ok = seasons.score(
        seasons.run("bearings+few calls", "scattered", "2 dB at three, absorbed", 200)
    )
    assert mean == pytest.approx(1, abs=0.1)
    assert min(coverage, share_ok) >= 0.88


def test_the_service_equals_the_command_with_a_noise_record_that_begins_late_and_is_revised(tmp_path):
    """The record has a dead sensor, a deaf stretch, half-covered blocks and a day without any row."""
    season = Season(tmp_path, sensors=zigzag(), window="12h")
    hours = np.arange(24, 7 * 24, 1 / 12)
    rows = pd.DataFrame([(at, f"S{n}") for at in hours for n in range(1, 8)], columns=["hour", "sensor"])
    rows = rows[
        (rows["hour"] // 24 != 5) & ~(rows["sensor"].isin(["S1", "S2"]) & rows["hour"].between(60, 108))
    ]
    rows["time_ns"] = START + (rows["hour"] * 12).round().astype(int) * BLOCK
    rows["noise_level_db"] = np.array([80, 92, 86, 84, 90, 82, 88.0])[(rows["hour"] // 24).astype(int)]
    rows.loc[rows["hour"].between(75, 89.99), "noise_level_db"] = 125
    rows["coverage"] = np.where(rows["hour"] < 36, 0.5, 1)
    write_table(rows.assign(time=pd.to_datetime(rows["time_ns"], utc=True)), tmp_path / "noise.csv")
    expected = season.density(noise=tmp_path / "noise.csv")
    assert expected["effort_minutes"].tolist() == pytest.approx(
        [720, 720, 360, 720, 720, 720, 180, 360, 720, 720, 0, 0, 720, 720], abs=5
    )

    efforts = [
        SensorEffort(site="default", locating=True, revision=2, **fields)
        for fields in rows.drop(columns="hour").to_dict("records")
    ]
    chance = random.Random(0)
    stale = [replace(effort, revision=1, coverage=0.0) for effort in chance.sample(efforts, 200)]
    late, early = efforts[:3000] + stale, season.messages() + efforts[3000:]
    bench = Bench("calls", Context(season.settings))
    for batch in (early[::2], early[1::2], late):
        bench.feed(chance.sample(batch, len(batch)))
        bench.restart()
    bench.finish()
    pd.testing.assert_frame_equal(stored(bench), expected, check_exact=True)


def test_a_lone_hydrophone_gets_neither_a_density_nor_a_complaint(tmp_path):
    bench = Bench("calls", Context(Season(tmp_path).settings))
    effort = SensorEffort(site="lone", sensor="H", time_ns=START, coverage=1, noise_level_db=80)
    assert bench.feed([effort]) + bench.finish() == []


def test_a_saved_half_normal_gives_the_papers_estimate(tmp_path):
    """The oracle is n / (Pa A T), with Pa of a half-normal around one point in closed form."""
    theta = [*np.log([4000] * 19 + [2] * 19).tolist(), 0, 0, -30, -30, -30, 0, 0]
    covariance = (1e-6 * np.eye(len(theta))).tolist()
    model = Model("half-normal", list(range(52, 91, 2)), 30_000, theta, covariance, [50] * 19)
    save_models({"default": {"": model}}, tmp_path / "model.json")
    calls = CALLS[CALLS["time"].dt.day == 3]
    (day,) = (
        Season(tmp_path, calls, "sensor,x_m,y_m\nA,0,0", model=str(tmp_path / "model.json"))
        .density()
        .itertuples()
    )
    assert day.density == pytest.approx(day.calls / (2 * np.pi * 4**2 * 1440), rel=0.005)


def test_a_named_curve_is_the_papers_method(tmp_path):
    season = Season(tmp_path, key="hazard-rate", limiting_sensor=1, window="7d")
    (site,) = season.file().sites()
    assert site.model.description.startswith("hazard-rate with an even density")
    assert site.densities(START + times.WEEK).windows["density"][0] == pytest.approx(DENSITY, rel=0.1)


@pytest.mark.parametrize("name", ["land.geojson", "degrees.csv"])
def test_a_coast_through_the_sensor_halves_the_area(tmp_path, name):
    corners = [(179.0, -22), (181.0, -22), (181.0, -20), (179.0, -20), (179.0, -22)]
    feature = {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": [corners]}}
    (tmp_path / "land.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    (tmp_path / "degrees.csv").write_text("lon,lat\n179,-22\n-179,-22\n-179,-20\n179,-20")
    survey = Survey(SensorArray(["A"], lat_lon=[(-20, 179.99)]), CallsSettings(land=str(tmp_path / name)))
    assert survey.area_km2(survey.layouts, 30_000) == pytest.approx([np.pi * 450], rel=0.01)
    kinds = survey.measure({"time_ns": [0, 0], "lat": [-19.9, -20.1], "lon": [-179.9] * 2}).kind
    assert (kinds == OUT_OF_RANGE).tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "x_m,y_m\n0,0\n1,1", "three corners"),
        ("a.csv", "x_m,y_m\n0,0\n1,1\n2,2", "encloses an area"),
        ("a.csv", "lat,lon\n0,0\n1,1\n0,2", "sensors need lat and lon"),
        ("a.csv", "x_m,y_m\n-1e6,-1e6\n1e6,-1e6\n0,1e6", "all of the area"),
        ("a.json", "{]", "not GeoJSON"),
    ],
)
def test_bad_land(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        Survey(SensorArray(["A"], [(0, 0)]), CallsSettings(land=str(tmp_path / name)))
