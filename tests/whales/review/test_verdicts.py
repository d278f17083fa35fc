"""Verdicts, the sample, and what they do to rates, presence and fixes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, Search
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.review import FalseShare, Verdict, detection_id
from hydrowatch.core.times import DAY, HOUR, LATEST
from hydrowatch.results import detections
from hydrowatch.results.export.rates import presence, rates
from hydrowatch.whales.review.matching import judged
from hydrowatch.whales.review.shares import Trial, false_shares, true_share
from tests.support import Bench
from tests.web.stored import store
from tests.whales.review.spells import CALL, START, Station, against_truth, block, season


@pytest.fixture
def station(tmp_path):
    return Station(tmp_path / "a.db")


def verdict_on(one, number, verdict="false", sample=None):
    return Verdict.of(detection_id(one.site, one.sensor, one.calls[number]), verdict, sample)


@pytest.mark.parametrize("seed", range(3))
def test_a_review_of_200_takes_out_false_detections_that_come_in_spells(station, seed):
    station.give(blocks := season(seed))
    (before,) = against_truth(station, blocks, "30d").itertuples()
    assert (before.status, before.rate_per_hour / before.truth) == (
        "unreviewed",
        pytest.approx(1 / 0.7, rel=0.06),
    )
    assert len(station.review(seed=seed)) in range(195, 201)
    (after,) = against_truth(station, blocks, "30d").itertuples()
    assert (after.status, after.close, after.covered) == ("ok", True, True)
    assert after.upper - after.lower < 0.25 * after.truth
    hours = against_truth(station, blocks, "1h")
    assert hours["covered"].mean() > 0.9
    # One share for the whole time would leave the quiet hours 30% low.
    assert (hours["rate_per_hour"] / hours["truth"]).median() == pytest.approx(1, abs=0.05)


def test_only_the_period_that_was_sampled_is_reviewed(station):
    station.give(season(0, days=3, spells=0))
    station.review(50, end_ns=START + DAY)
    station.review(50, start_ns=START + 2 * DAY)
    assert list(station.rates("1d")["status"]) == ["ok", "unreviewed", "ok"]
    assert list(station.rates("30d")["status"]) == ["unreviewed"]


@pytest.mark.parametrize(
    ("count", "rate", "status"), [(1, 119, "unreviewed"), (19, 101, "unreviewed"), (20, 0, "ok")]
)
def test_a_small_sample_corrects_only_its_own_calls(station, count, rate, status):
    station.give(blocks := [block(n, range(10, 290, 30)) for n in range(12)])
    station.give([verdict_on(blocks[n % 12], n // 12, sample=(START, START + HOUR)) for n in range(count)])
    assert station.rates()[["rate_per_hour", "status"]].to_numpy().tolist() == [[rate, status]]


def test_a_small_sample_gains_nothing_from_its_neighbour_or_from_more_verdicts_on_one_fix():
    trials = [Trial("", "x", START + n * BLOCK, False, 1.0, (START, START + DAY)) for n in range(20)]
    trials += [Trial("", "x", START + DAY, True, 1.0, (START + DAY, START + 9 * DAY))] * 20
    assert max(row.end_ns for row in false_shares("s", trials)) == START + DAY


def test_a_sample_is_spread_over_time_and_gives_rare_types_their_share(station):
    searched = {"20-hz": Search(1.0, 80.0), "40-hz": Search(1.0, 80.0)}
    blocks = [block(n, range(5, 295, 10), searched=searched) for n in range(100)]
    for one in blocks:
        one.calls[0].call_type = "40-hz"
    station.give(blocks)
    drawn = detections.sample(station.reader, 64)
    assert drawn["call_type"].value_counts().to_dict() == {"20-hz": 54, "40-hz": 10}
    tenths = (drawn.query("call_type == '40-hz'")["time"].astype("int64") - START) // (10 * BLOCK)
    assert sorted(tenths) == list(range(10))
    assert not drawn["time"].is_monotonic_increasing
    assert drawn.equals(detections.sample(station.reader, 64))
    assert len(detections.sample(station.reader, 5000, call_type="40-hz")) == 100
    assert list(station.rates("30d")["detections"]) == [2800, 100]


def test_a_picked_call_corrects_only_itself_and_can_be_taken_back(station):
    station.give([one := block(0, [10, 20, 30, 40])])
    steps = [(0, "false", 36), (1, "true", 36), (0, "withdrawn", 48), (1, "false", 36)]
    for number, verdict, rate in steps:
        station.give([verdict_on(one, number, verdict)])
        assert station.rates()[["rate_per_hour", "status"]].to_numpy().tolist() == [[rate, "unreviewed"]]
    assert list(detections.detections(station.reader)["verdict"]) == ["", "false", "", ""]
    station.give([verdict_on(one, number, "true") for number in (0, 2, 3)])
    (row,) = station.rates().itertuples()
    assert (row.status, row.judged, row.rejected, row.false_share) == ("few-calls", 4, 1, 0.25)
    assert (row.lower, row.upper) == pytest.approx(12 * stats.chi2.ppf([0.025, 0.975], [6, 8]) / 2, abs=0.01)


def test_a_verdict_survives_a_replay_that_finds_the_same_call_and_no_other(station):
    one = block(0, [10, 11.2, 299.8])
    station.give([one, verdict_on(one, 0), verdict_on(one, 2)])
    old_id = detection_id("lone", "A", one.calls[0])
    shifted = [replace(call, time_ns=call.time_ns + 10**8, duration_s=0.7, high_hz=23) for call in one.calls]
    station.give([replace(one, calls=shifted)])
    assert list(detections.detections(station.reader)["verdict"]) == ["false", "", "false"]
    assert detections.find(station.reader, old_id)["duration_s"] == 0.7
    others = [replace(shifted[0], call_type="40-hz"), shifted[1], replace(shifted[2], low_hz=40, high_hz=50)]
    station.give([replace(one, calls=others)])
    assert station.rates()["rejected"].sum() == 0
    with pytest.raises(InputError, match="has no detection"):
        detections.find(station.reader, old_id)


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=50),
    st.integers(0, LATEST - DAY * 400),
    st.floats(0.001, 600),
    st.floats(0, 1e5),
)
def test_an_id_leads_back_to_its_call(sensor, time_ns, duration_s, low_hz):
    call = replace(CALL, time_ns=time_ns, duration_s=duration_s, low_hz=low_hz, high_hz=low_hz + 0.1)
    id = detection_id("lone", sensor, call)
    assert list(judged([block(0, [], sensor=sensor, calls=[call])], [Verdict.of(id, "true")])) == [id]


@pytest.mark.parametrize("id", ["", "7", "a/b/c/20241301T000000.000Z/20", "a/b/c/99990101T000000.000Z/20"])
def test_a_bad_id_is_refused(id):
    with pytest.raises(InputError, match="not a detection's id"):
        Verdict.of(id, "true")


def test_the_latest_calls_come_in_pages(station):
    station.give([block(n, range(10, 10 + 10 * (n % 4), 10)) for n in range(12)])
    ids = list(detections.detections(station.reader)["id"])
    for count, offset in ((0, 0), (4, 0), (4, 3), (5, 7), (9, 15), (3, 40)):
        page, total = detections.latest(station.reader, count, offset, "20-hz", site="lone")
        assert (list(page["id"]), total) == (ids[::-1][offset : offset + count][::-1], 18)
    assert detections.call_types(station.reader, site="lone") == ["20-hz"]


@pytest.mark.parametrize("kind", ["exclude", "maintenance", "new-sensor", "note", "retired"])
@pytest.mark.parametrize("end_ns", [None, START + 4 * BLOCK + 1])
def test_excluded_time_is_no_effort_and_is_not_sampled(station, kind, end_ns):
    station.give([block(n, [10]) for n in range(12)])
    event = Event.of("XX.A..EDH", kind, START + 3 * BLOCK, end_ns)
    store(station.reader.database, [event, Event.of("XX.B..EDH", "exclude", 0)])
    first_ns, last_ns = event.left_out or (0, 0)
    kept = sum(not (first_ns < START + (n + 1) * BLOCK and last_ns > START + n * BLOCK) for n in range(12))
    (row,) = station.rates().itertuples()
    assert (row.detections, row.effort_hours) == (kept, round(kept / 12, 4))
    assert len(detections.sample(station.reader)) == kept
    store(station.reader.database, [replace(event.withdrawn(), revision=LATEST)])
    assert station.rates()["detections"][0] == 12


def test_a_window_keeps_its_value_in_any_period_that_touches_it(station):
    station.give([block(n, [10] * (n < 3)) for n in range(24)])
    assert rates(station.reader.between(START + HOUR // 2, START + HOUR // 2 + 1)).equals(station.rates()[:1])


def test_faint_calls_in_noise_are_no_rate_of_zero(station):
    quiet = [block(n, range(10, 290, 30)) for n in range(24)]
    loud = [block(n, [10] * (n < 29), searched={"20-hz": Search(1.0, 86.0)}) for n in range(24, 36)]
    for one in loud[:5]:
        one.calls[0].margin_db = 1
    station.give(quiet + loud)
    last = station.rates().iloc[-1]
    assert last["detections"] == 5
    assert 0 < last["corrected_lower"] < last["corrected_per_hour"] < last["corrected_upper"]


def test_presence_by_day(station):
    day = 288
    station.give(
        [block(0, [5]), block(13, [5]), block(30, []), block(day, []), block(2 * day, [], range(0, 280, 4))]
    )
    before = presence(station.reader)
    assert before[["hours_searched", "hours_with_calls", "present", "status"]].to_numpy().tolist() == [
        [3, 2, "yes", "unreviewed"],
        [1, 0, "no", "ok"],
        [1, 1, "yes", "unreviewed"],
    ]
    station.review()
    assert list(presence(station.reader)["present"]) == ["yes", "no", "no"]


def test_the_true_share_of_fixes_leaves_confirmed_ones_alone():
    false = np.random.default_rng(0).permutation(200) < 50
    trials = [Trial("", "x", START + n * BLOCK, false[n], 1.0, (START, START + DAY)) for n in range(200)]
    rows, times_ns = list(false_shares("s", trials)), START + np.r_[np.arange(200) * BLOCK, 5, 2 * DAY]
    groups = np.r_[np.zeros(200, int), 1, 3]
    share, variance = true_share(rows, times_ns, np.ones(202), groups, groups == 1, 4)
    assert share == pytest.approx([0.75, 1, 1, np.nan], abs=0.01, nan_ok=True)
    assert 0.8 < variance[0] / (0.25 * 0.75 / 200) < 2
    assert variance[1] == 0
    assert np.isnan(true_share([], times_ns, np.ones(202), groups, groups > 9, 4)[0][[0, 1, 3]]).all()


def test_a_rejected_call_leaves_the_fixes_and_comes_back(small, monkeypatch):
    monkeypatch.setattr("hydrowatch.whales.review.shares.LEAST_SAMPLE", 2)
    _, context, _, chain = small
    locator = Bench("locator", context)
    locator.feed(chain.blocks)
    locator.finish()

    def fixes():
        return [replace(call, revision=0) for call in locator.latest(LocalizedCall) if not call.retracted]

    before = fixes()
    gone, kept = before[3], before[-3]
    period = chain.blocks[0].start_ns, chain.blocks[-1].start_ns + BLOCK
    verdicts = [
        verdict_on(one, number, verdict, period)
        for fix, verdict in ((gone, "false"), (kept, "true"))
        for one in chain.blocks
        for number, call in enumerate(one.calls)
        if 0 <= call.time_ns - fix.time_ns < 30e9 and abs(call.low_hz - fix.low_hz) < 3
    ]
    locator.feed([replace(verdict, revision=1) for verdict in verdicts])
    assert gone not in fixes()
    assert replace(kept, confirmed=True) in fixes()
    assert any(0 < row.share < 1 for row in locator.latest(FalseShare) if not row.sensor)
    locator.feed([replace(verdict.withdrawn(), revision=2) for verdict in verdicts])
    assert (fixes(), locator.latest(FalseShare)) == (before, [])
