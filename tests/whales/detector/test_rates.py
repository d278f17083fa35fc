"""Call rates of one hydrophone, the noise record of an array, and the bearings of a triplet."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from obspy import read_inventory

import hydrowatch as product
from hydrowatch.core import config
from hydrowatch.core.messages.detections import CallCount, Detectability, SensorEffort
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import HOUR
from hydrowatch.figures.rates import rate_chart
from hydrowatch.results.store.database import Database
from hydrowatch.simulate.array import Scene
from hydrowatch.simulate.song import FinScene
from hydrowatch.whales.locator.triplet import direction
from tests.support import hydrowatch
from tests.web.stored import store
from tests.whales.chain import Chain, detected, located, lone_locator
from tests.whales.detector.scenes import TRIPLET, bearing_errors, rates

DAY_START = 1_700_006_400 * 10**9
LEVELS = {
    "one whale": lambda rng, count: rng.normal(97, 6, count),
    "near and far": lambda rng, count: rng.normal(rng.choice([84, 104], count), 3),
    "evenly spread": lambda rng, count: 80 + rng.exponential(7, count),
}


def table(tmp_path, blocks, window="1d", **options):
    with Database(tmp_path / "a.db", create=True) as database:
        store(database, located(blocks, **options))
    with product.open(tmp_path / "a.db") as results:
        return results.rates(window=window)


@pytest.mark.parametrize("levels", LEVELS)
def test_constant_calling_gives_the_raw_rate_of_the_reference_noise_at_any_noise(tmp_path, levels):
    blocks = detected(1, np.repeat([85, 95, 80, 90], 144), LEVELS[levels], start_ns=DAY_START)
    found = table(tmp_path, blocks, "12h", reference_noise_db=85)
    assert found["rate_per_hour"][1] < 0.65 * found["rate_per_hour"][2]
    assert found["corrected_per_hour"].to_numpy() == pytest.approx(found["rate_per_hour"][0], rel=0.12)
    assert set(found["status"]) == {"unreviewed"}


def test_a_true_change_in_calling_survives_the_correction(tmp_path):
    quiet = detected(1, [82] * 144, start_ns=DAY_START)
    loud = detected(2, [92] * 144, start_ns=DAY_START + 12 * 3600 * 10**9)
    found = table(tmp_path, quiet + [replace(block, calls=block.calls[::2]) for block in loud], "12h")
    assert found["corrected_per_hour"][1] / found["corrected_per_hour"][0] == pytest.approx(0.5, abs=0.07)


def test_gaps_are_no_effort_and_deafness_is_no_silence(tmp_path):
    blocks = detected(1, np.repeat([85, 85, 85, 85, 130], 12), start_ns=DAY_START, coverage=0.5)
    old = [replace(block, noise_level_db=None) for block in blocks[24:36]]
    found = table(tmp_path, blocks[:12] + old + blocks[36:], "1h")
    assert list(found["window_start"].dt.hour) == [0, 2, 3, 4]
    assert list(found["effort_hours"]) == [0.5] * 4
    assert list(found["status"]) == ["unreviewed"] * 3 + ["masked"]
    assert list(found["corrected_per_hour"].isna()) == [False, True, False, True]
    assert found["rate_per_hour"][:3].to_numpy() == pytest.approx(360 * 0.88, rel=0.2)


def test_the_chart_marks_time_without_effort_up_to_the_edges_of_the_view(tmp_path):
    blocks = detected(1, np.repeat([85, 85, 85, 130, 130], 12), start_ns=DAY_START)
    found = table(tmp_path, blocks[:12] + blocks[24:], "1h")
    traces = {t["name"]: t for t in rate_chart(found, DAY_START - HOUR, DAY_START + 7 * HOUR).traces}

    def hours(name):
        return (
            ((np.array(traces[name]["x"]) * 1e6 - DAY_START) / HOUR).reshape(-1, 3)[:, :2].round(3).tolist()
        )

    assert hours("no effort") == [[-1, 0], [1, 2], [5, 7]]
    assert hours("masked") == [[3, 5]]
    assert np.array_equal(
        traces[found["call_type"][0] or "calls"]["y"][1:4],
        [found["rate_per_hour"][0], np.nan, found["rate_per_hour"][1]],
        True,
    )
    assert [t["name"] for t in rate_chart(found[:0], 0, HOUR).traces] == ["", "no effort"]


def test_order_repeats_revisions_and_restarts_leave_the_same_record():
    blocks, wrong = detected(1, np.linspace(80, 95, 30)), detected(2, [70] * 10)
    plain, shuffled = lone_locator(), lone_locator()
    plain.feed(blocks)
    plain.finish()
    for batch in (wrong, blocks[20:], blocks[:25][::-1], blocks[5:8]):
        shuffled.feed(batch)
        shuffled.finish()
        shuffled.restart()
    for kind in (SensorEffort, CallCount, Detectability):
        ours, theirs = ([replace(row, revision=0) for row in b.latest(kind)] for b in (shuffled, plain))
        assert ours == theirs


def test_from_waveforms_under_15_db_of_changing_noise():
    scene = Scene(4 * 3600, 2, np.array([0j]), False, 400, noise_db=(58, 73), density=0.005, reach_m=20_000)
    scene.survey = (0, 0)
    quiet, loud = rates(scene).itertuples()
    assert loud.noise_level_db - quiet.noise_level_db == pytest.approx(15, abs=0.7)
    assert loud.rate_per_hour < 0.7 * quiet.rate_per_hour
    assert loud.corrected_per_hour == pytest.approx(quiet.corrected_per_hour, rel=0.15)


def test_the_noise_record_follows_the_true_noise_and_ends_when_too_few_sensors_work(small):
    scene, context, records, whole = small
    efforts = whole.locator.latest(SensorEffort)
    assert [effort.locating for effort in efforts] == [True] * 12
    hz = np.linspace(20, 170, 100)
    in_band_db = 10 * np.log10(40) + np.mean(10 * np.log10(scene._tilt(hz)))
    ends = [effort.noise_level_db for effort in (efforts[0], efforts[3])]
    assert ends == pytest.approx(np.add(scene.noise_db, in_band_db), abs=0.7)
    chain = Chain(context)
    chain.feed(
        [Packet(channel=name, data=b"".join(found)) for name, found in records.items() if ".A." in name]
    )
    chain.finish()
    assert [(e.sensor, e.locating) for e in chain.locator.latest(SensorEffort)] == [("A", False)] * 4


@pytest.mark.parametrize("singer", [3e3 + 7e3j, -40e3 - 25e3j])
def test_a_triplet_gives_bearings_within_two_degrees(singer):
    errors, _ = bearing_errors(FinScene(600, places=TRIPLET, singers=((singer, 13.0),), source_db=176))
    assert len(errors) >= 38
    assert np.abs(errors).max() < 2


def test_sensors_on_a_line_and_impossible_times_give_no_bearing():
    def find(places, times):
        return direction(places, np.zeros(3), times, np.full(3, 0.02), np.full(3, np.nan), config.load())

    line = np.array([0, 1000, 2000 + 0j])
    assert find(line, np.abs(line - (3e4 + 4e4j)) / 1470) is None
    assert find(TRIPLET, np.array([0, 0, 3.0])) is None
    assert np.degrees(find(TRIPLET, np.abs(TRIPLET - 9e4) / 1470).radians) == pytest.approx(90, abs=1.5)


def test_the_commands_at_a_triplet_that_only_the_inventory_places(tmp_path):
    scene = FinScene(600, places=TRIPLET, singers=((-30e3 + 577j, 13.0),))
    settings = scene.write(tmp_path)
    settings.write_text(settings.read_text().replace("sensors = ", "# "))
    inventory = read_inventory(tmp_path / "array.xml")
    for station in (station for network in inventory for station in network):
        place = TRIPLET[scene.names.index(station.code)]
        station[0].latitude, station[0].longitude = -8 + place.imag / 110_596, 72 + place.real / 110_243
    inventory.write(tmp_path / "array.xml", "STATIONXML")

    def run(*args):
        return hydrowatch(*args, "--config", settings, cwd=tmp_path).stdout

    run("replay", "data")
    status = run("status")
    assert "sim has call rates and no density" in status
    assert "dead letter" not in status
    with product.open(tmp_path / "hydrowatch.db") as results:
        assert results.bearings()["bearing_deg"].to_numpy() == pytest.approx([270] * len(scene.calls), abs=2)
        assert results.density().empty
    run("export", "rates", "-o", "rates.csv", "--window", "10min")
    assert list(pd.read_csv(tmp_path / "rates.csv")["detections"]) == [len(scene.calls), 0] * 3
    run("export", "detections", "-o", "heard.csv")
    run("calls", "locate", "heard.csv", "--sensors", "sensors.csv", "-o", "bearings.csv")
    assert pd.read_csv(tmp_path / "bearings.csv")["bearing_deg"].median() == pytest.approx(270, abs=2)
