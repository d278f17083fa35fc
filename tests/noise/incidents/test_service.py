"""The incidents service's results depend on which messages came, and on nothing else."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrowatch.core.config import Settings
from hydrowatch.core.config.sites import SitesSettings
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.incidents import Event, Incident, Position, SiteMember
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.core.times import MINUTE
from tests.noise.incidents.site import H1, H2, H3, finding, measured, monday, review, triplet
from tests.support import Bench

LEVELS = triplet(60, [([H1, H2, H3], 20, 30, 3), (H3, 40, 60, -2)])
FINDINGS = [finding(name, 20, 3, cleared=32, revision=2) for name in LEVELS]
POSITIONS = [Position(channel=name, latitude=10 + i / 100, longitude=20) for i, name in enumerate(LEVELS)]


def standing(bench, kind):
    return [replace(row, revision=0) for row in bench.latest(kind) if row.status != "withdrawn"]


def by_id(rows):
    return sorted(rows, key=lambda row: row.id)


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), live=st.booleans())
def test_any_order_repeats_and_restarts_give_the_backtests_results(seed, live):
    weeks = [replace(week, revision=2) for week in measured(LEVELS, site="")]
    fault = review(weeks, FINDINGS, POSITIONS).incidents[-1]
    notes = [
        *POSITIONS,
        AcceptShift(channel=H3, alert_id=fault.alerts[0], as_of_ns=monday(50), accepted_ns=7),
    ]
    removed = replace(Event.of(H3, "new-sensor", monday(40)), revision=1)
    superseded = [
        *measured(triplet(60, [(H1, 15, 60, 9)]), site="")[::2],
        finding(H1, 20, 9, revision=1),
        removed,
    ]
    stream = [*weeks, *FINDINGS, *notes, *superseded, replace(removed, status="withdrawn", revision=2)]
    dice = random.Random(seed)
    stream = dice.sample(stream, len(stream)) + dice.sample(stream, 20)
    bench = Bench("incidents", Context(Settings(), live))
    while stream:
        size = dice.randint(1, 80)
        bench.feed(stream[:size])
        stream = stream[size:]
        dice.choice([bench.restart, bench.finish, lambda: bench.wait(1)])()
    bench.wait(1), bench.wait(5)
    expected = review(weeks, FINDINGS, notes)
    assert standing(bench, Alert) == by_id(expected.alerts)
    assert standing(bench, Incident) == by_id(expected.incidents)
    assert [(one.kind, one.status) for one in expected.incidents] == [
        ("ocean", "cleared"),
        ("instrument", "accepted"),
    ]
    assert {member.site for member in bench.latest(SiteMember)} == {"XX.H"}
    assert bench.latest(DeadLetter) == []


def test_a_live_site_waits_for_the_hydrophones_that_are_about_to_close_their_week():
    weeks = measured(triplet(41, [(H2, 40, 41, -4)]))
    bench = Bench("incidents", Context(Settings(), live=True))
    bench.now = monday(41) + MINUTE
    bench.feed([week for week in weeks if week.channel == H2 or week.week_ns < monday(40)])
    bench.feed([finding(H2, 40, -4, until=41)])
    bench.wait(600)
    assert bench.latest(Alert) == []
    bench.feed(weeks)
    bench.wait(1)
    assert {alert.kind for alert in bench.results if isinstance(alert, Alert)} == {"instrument"}


def test_a_hydrophone_that_never_reports_holds_up_its_site_for_half_an_hour():
    bench = Bench("incidents", Context(Settings(), live=True))
    bench.now = monday(41)
    bench.feed([*measured(triplet(41, [(H3, 40, 41, float("nan"))])), finding(H2, 40, -4, until=41)])
    assert bench.wait(1799) == []
    assert any(isinstance(result, Incident) for result in bench.wait(1))


def test_an_early_warning_waits_for_the_others_to_report_on_the_same_hour():
    def today(name, until_ns, change_db):
        week = next(week for week in weeks if week.channel == name and week.week_ns == monday(40))
        return replace(week, status="provisional", daily_p10=[week.p10 + change_db], until_ns=until_ns)

    weeks, noon_ns = measured(triplet(41)), monday(40) + 720 * MINUTE
    bench = Bench("incidents", Context(Settings(), live=True))
    bench.feed([week for week in weeks if week.week_ns < monday(40)])
    bench.feed([today(H1, noon_ns, -6), *(today(name, noon_ns - 50 * MINUTE, 0) for name in (H2, H3))])
    bench.feed([finding(H1, 40, -6, pattern="early-warning", raised_ns=noon_ns, updated_ns=noon_ns)])
    bench.wait(600)
    bench.feed([today(name, noon_ns + 10 * MINUTE, -6) for name in (H2, H3)])
    bench.wait(1)
    assert [alert.kind for alert in bench.results if isinstance(alert, Alert)] == ["ocean"]


def test_a_rebuild_repeats_nothing_and_withdraws_what_no_longer_holds():
    bench = Bench("incidents")
    bench.feed([*measured(LEVELS), *FINDINGS])
    bench.finish()
    assert bench.rebuild() == []
    bench.given = measured(LEVELS)
    assert {row.status for row in bench.rebuild()} == {"withdrawn"}


def test_a_new_setting_regroups_stored_weeks():
    bench = Bench("incidents")
    bench.feed([*measured(LEVELS, site=""), *FINDINGS])
    bench.finish()
    assert [incident.site for incident in standing(bench, Incident)] != ["All"] * 2
    bench.context = Context(Settings(sites=SitesSettings(groups={"All": ("XX.*",)})), live=True)
    bench.rebuild()
    assert [incident.site for incident in standing(bench, Incident)] == ["All"] * 2
