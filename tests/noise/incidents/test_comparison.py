"""The hydrophones of a site, compared with each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrowatch.core.config.sites import SitesSettings
from hydrowatch.core.messages.alerts import AcceptShift
from hydrowatch.core.messages.incidents import Event, Position
from hydrowatch.core.times import DAY
from hydrowatch.noise.sites import assign_sites
from tests.noise.incidents.site import H1, H2, H3, finding, measured, monday, review, triplet


def test_a_small_step_and_a_slow_drift_name_their_hydrophone_in_time():
    step = drift = 0
    for seed in range(30):
        (alert,) = review(triplet(45, [(H2, 30, 45, -0.7)], seed)).alerts
        assert (alert.channel, alert.kind, alert.compared_with) == (H2, "instrument", [H1, H3])
        assert alert.shift_db == pytest.approx(-0.7, abs=0.25)
        step += alert.raised_ns <= monday(32)
        (alert,) = review(triplet(72, [(H3, 30, 72, 3 * np.arange(1, 43) / 52.18)], seed)).alerts
        assert (alert.channel, alert.pattern, alert.cleared_ns) == (H3, "drift", None)
        assert alert.drift_db_per_year == pytest.approx(3, abs=0.6)
        drift += alert.raised_ns <= monday(43)
    assert min(step, drift) >= 27


@pytest.mark.parametrize("hydrophones", [2, 3, 12])
def test_what_all_hear_raises_nothing(hydrophones):
    levels = triplet(120, hydrophones=hydrophones)
    levels.iloc[40:70] += 15
    assert review(levels).alerts == []


@pytest.mark.parametrize(("shared", "alerts"), [(7, 0), (8, 1)])
def test_the_comparison_starts_after_eight_shared_weeks(shared, alerts):
    found = review(triplet(shared + 1, [(H2, shared, shared + 1, 5)]))
    assert len(found.alerts) == alerts


def test_a_bad_first_week_and_gaps_do_not_blind_it():
    levels = triplet(40, [(H1, 0, 1, 25), (H1, 30, 40, 1), (H2, 10, 14, np.nan), (H3, 20, 22, np.nan)])
    (alert,) = review(levels).alerts
    assert (alert.channel, alert.onset_ns) == (H1, monday(30))


@pytest.mark.parametrize(("short", "alerts"), [([H2], 0), ([H1, H2, H3], 1)])
def test_a_hydrophone_that_alone_missed_the_quiet_days_of_a_week_is_not_blamed(short, alerts):
    weeks = measured(triplet(30, [(H2, 29, 30, 2)]))
    for week in weeks:
        week.coverage = 0.6 if week.channel in short and week.week_ns == monday(29) else 1
    assert len(review(weeks).alerts) == alerts


def test_a_fault_ends_when_the_hydrophone_is_back_and_a_second_one_is_found():
    first, second = review(triplet(60, [(H2, 20, 30, -3), (H1, 40, 60, 2)])).alerts
    assert (first.channel, first.status, first.cleared_ns) == (H2, "cleared", monday(31))
    assert first.shift_db == pytest.approx(-3, abs=0.15)
    assert (second.channel, second.onset_ns, second.cleared_ns) == (H1, monday(40), None)


def test_a_pair_says_that_it_cannot_tell_which_unless_a_baseline_does():
    levels = triplet(60, [(H2, 40, 60, -3)], hydrophones=2)
    (alert,) = review(levels).alerts
    assert "takes a third to tell" in alert.summary
    (incident,) = review(levels, [finding(H2, 40, -3)]).incidents
    assert (incident.kind, incident.channels, len(incident.alerts)) == ("instrument", [H2], 2)
    assert "takes a third" not in incident.summary


def test_a_shift_is_accepted_by_an_operator_or_by_lasting_but_a_drift_is_not():
    levels = triplet(100, [(H2, 20, 100, -3), (H2, 70, 100, -1)])
    lasted, again = review(levels).alerts
    assert (lasted.status, lasted.cleared_ns, again.onset_ns) == ("accepted", monday(60), monday(70))
    accept = AcceptShift(channel=H2, alert_id=lasted.id, as_of_ns=monday(25), accepted_ns=123)
    accepted, _ = review(levels, notes=[accept]).alerts
    assert (accepted.id, accepted.cleared_ns, accepted.accepted_ns) == (lasted.id, monday(25), 123)
    (drift,) = review(triplet(120, [(H2, 20, 120, -0.05 * np.arange(100))])).alerts
    assert drift.cleared_ns is None


@pytest.mark.parametrize(("ocean", "status"), [(False, "accepted"), (True, "updated")])
def test_an_accept_of_a_baselines_alert_settles_a_pairs_fault_unless_it_was_the_oceans(ocean, status):
    own = finding(H2, 40, -3, cleared=45, status="accepted")
    accept = replace(AcceptShift.of(own), ocean=ocean)
    found = review(triplet(60, [(H2, 40, 60, -3)], hydrophones=2), [own], [accept])
    assert [(alert.channel, alert.status) for alert in found.alerts if alert.compared_with] == [(H2, status)]


def test_a_logged_new_sensor_ends_a_fault_and_may_step():
    levels = triplet(70, [(H2, 20, 30, -3), (H2, 30, 70, 9), (H2, 60, 70, 2)])
    fault, later = review(levels, notes=[Event.of(H2, "new-sensor", monday(30) + 2 * DAY)]).alerts
    assert (fault.cleared_ns, later.onset_ns) == (monday(30), monday(60))
    assert later.shift_db == pytest.approx(2, abs=0.2)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(12, 79))
def test_wild_sites_give_finite_results_and_the_future_changes_no_past_alert(seed, hydrophones, cut):
    dice = np.random.default_rng(seed)
    levels = triplet(80, seed=seed, hydrophones=hydrophones, own_db=dice.choice([0, 0.1, 1]), tail_dof=2)
    for start in dice.integers(0, 80, 5):
        levels.iloc[start : start + dice.integers(1, 40), dice.integers(hydrophones)] += dice.choice(
            [1, -9, np.nan]
        )
    now, then = (review(part).alerts for part in (levels, levels[:cut]))
    assert np.isfinite([(alert.shift_db, alert.shift_u_db) for alert in now]).all()
    assert all(alert.onset_ns < alert.raised_ns <= alert.updated_ns for alert in now)
    assert len({alert.id for alert in now}) == len(now)
    assert {(a.id, a.onset_ns) for a in now if a.raised_ns <= monday(cut)} == {
        (a.id, a.onset_ns) for a in then
    }


def sites(positions, table=(), **options):
    placed = {
        name: Position(channel=name, latitude=lat, longitude=lon) for name, (lat, lon) in positions.items()
    }
    found = assign_sites(dict.fromkeys(positions, "") | dict(table), placed, SitesSettings(**options))
    return [member.site for member in found.values()]


def test_sites_come_from_a_setting_then_a_table_then_coordinates():
    wake = {
        "IM.H11N1..EDH": (19.7137, 166.8911),
        "IM.H11N2..EDH": (19.7312, 166.8968),
        "IM.H11S1..EDH": (18.5083, 166.7003),
        "IM.H11S2..EDH": (18.4905, 166.7054),
    }
    assert sites(wake) == ["IM.H11N"] * 2 + ["IM.H11S"] * 2
    assert sites(wake, within_km=0) == list(wake)
    assert sites(wake, {"IM.H11S1..EDH": "South"}) == ["IM.H11N"] * 2 + ["South"] * 2
    assert sites(wake, {"IM.H11S1..EDH": "South"}, groups={"Wake": ("im.h11*",)}) == ["Wake"] * 4


def test_distance_holds_across_the_date_line_and_a_chain_is_no_site():
    assert sites({"A.X1..H": (0, 179.99), "A.X2..H": (0, -179.99)}) == ["A.X"] * 2
    assert len(set(sites({f"A.L{n}..H": (10 + 0.036 * n, 0) for n in range(6)}))) == 3
