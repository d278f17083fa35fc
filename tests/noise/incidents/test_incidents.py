"""Which alerts are the ocean's, and which of them are one incident."""

import pytest
from msgspec.structs import replace

from hydrowatch.core.times import DAY
from tests.noise.incidents.site import H1, H2, H3, finding, measured, monday, review, triplet

ALL = [H1, H2, H3]


def with_trouble(weeks, channels, week, **fields):
    return [replace(w, **fields) if w.channel in channels and w.week_ns == monday(week) else w for w in weeks]


def test_one_event_across_bands_and_hydrophones_is_one_incident_whoever_reports_first():
    levels = triplet(60, [(ALL, 40, 60, 3)])
    weeks = measured(levels) + measured(levels, "40-70")
    findings = [finding(name, 40, 3) for name in ALL] + [finding(H3, 42, 2, "40-70", raised=50)]
    found = review(weeks, findings)
    (incident,) = found.incidents
    assert (incident.kind, incident.channels, incident.bands) == ("ocean", ALL, ["10-40", "40-70"])
    assert {alert.incident for alert in found.alerts} == {incident.id}
    assert [review(weeks, [one]).incidents[0].id for one in findings[:3]] == [incident.id] * 3


@pytest.mark.parametrize(
    ("later", "incidents"),
    [
        (finding(H1, 45, 14, "70-100"), 2),
        (finding(H1, 45, -3, "70-100"), 2),
        (finding(H1, 20, -3, "70-100"), 1),
        (finding(H1, 45, 3, "70-100", pattern="drift"), 1),
    ],
)
def test_a_new_event_does_not_hide_in_an_open_incident(later, incidents):
    assert len(review(triplet(hydrophones=1), [finding(H1, 20, 3), later]).incidents) == incidents


def test_a_larger_shift_that_takes_over_is_a_new_incident():
    findings = [finding(H1, 20, 2, cleared=24), finding(H1, 23, 12, raised=24)]
    assert [one.status for one in review(triplet(hydrophones=1), findings).incidents] == [
        "cleared",
        "updated",
    ]


def test_a_fault_and_a_change_in_the_ocean_at_once_are_two_incidents():
    levels = triplet(60, [(ALL, 40, 60, 3), (H3, 40, 60, -8)])
    found = review(levels, [finding(H1, 40, 3), finding(H2, 40, 3), finding(H3, 40, -5)])
    assert sorted((one.kind, one.channels) for one in found.incidents) == [
        ("instrument", [H3]),
        ("ocean", [H1, H2]),
    ]


def test_an_old_fault_does_not_claim_a_later_change_in_the_ocean():
    levels = triplet(60, [(H3, 25, 60, -4), (ALL, 50, 60, -3)])
    found = review(levels, [finding(name, 50, -3) for name in ALL])
    assert [(one.kind, len(one.alerts)) for one in found.incidents] == [("instrument", 1), ("ocean", 3)]


@pytest.mark.parametrize(
    ("trouble", "on", "hydrophones", "kind"),
    [
        ({"coverage": 5 / 7}, ALL, 1, "ocean"),
        ({"coverage": 0.2}, ALL, 1, "instrument"),
        ({"unusable_minutes": 900}, ALL, 1, "instrument"),
        ({"calibrations": ["new"]}, ALL, 1, "instrument"),
        ({"coverage": 0.2}, ALL, 3, "ocean"),
        ({"unusable_minutes": 900}, ALL, 3, "ocean"),
        ({"calibrations": ["new"]}, [H1], 3, "ocean"),
        ({"calibrations": ["new"]}, ALL, 3, "instrument"),
    ],
)
def test_trouble_before_a_change_counts_only_where_no_other_hydrophone_shares_it(
    trouble, on, hydrophones, kind
):
    levels = triplet(hydrophones=hydrophones)
    levels.iloc[40:] += 4
    found = review(
        with_trouble(measured(levels), on, 39, **trouble), [finding(name, 40, 4) for name in levels]
    )
    assert [incident.kind for incident in found.incidents] == [kind]


@pytest.mark.parametrize(("moved", "kind"), [([H2], "instrument"), (ALL, "ocean")])
def test_an_early_warning_is_labelled_by_the_days_of_the_others(moved, kind):
    weeks = measured(triplet(41))
    for week in (week for week in weeks if week.week_ns == monday(40)):
        week.status, week.daily_p10 = "provisional", [week.p10, week.p10 - 6 * (week.channel in moved)]
    days = {"onset_ns": monday(40) + DAY, "last_ns": monday(40) + DAY, "raised_ns": monday(40) + 2 * DAY}
    (alert,) = review(weeks, [finding(H2, 40, -6, pattern="early-warning", until=41, **days)]).alerts
    assert alert.kind == kind
