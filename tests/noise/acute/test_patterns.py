"""Each pattern has its true size, band, start and end, and ordinary sounds page nobody."""

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from hydrowatch.core.config.acute import Limit
from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.names import band_edges
from hydrowatch.core.times import DAY, HOUR, MINUTE, WEEK, duration
from hydrowatch.noise.incidents.records import Hydrophone
from hydrowatch.noise.incidents.review import review_site
from tests.noise.acute import ocean as sea
from tests.noise.acute.ocean import CHANNELS, START, incidents, judged
from tests.noise.acute.real import hourly_table, raised_within_3_hours, site_years
from tests.noise.levels.test_sounds import minutes_of

AT = 1500


def span(finding):
    """Return its onset, raising and end, in minutes from ``AT``."""
    times = finding.onset_ns, finding.raised_ns, finding.cleared_ns
    return tuple(time and (time - START) // MINUTE - AT for time in times)


def test_a_loud_source(calm, history):
    (found,) = judged(history[0], calm.minutes(0, AT, AT + 130, sea.loud(AT, AT + 90, 25, 28.2, 56.2)))
    assert (found.pattern, found.band, span(found)) == ("loud", "28.2-56.2", (0, 5, 90))
    assert found.shift_db == pytest.approx(25, abs=0.5)
    assert found.confirmed_ns == found.onset_ns + HOUR


def test_nothing_is_loud_in_the_first_day(calm, history):
    assert not judged(history[0][:1400], calm.minutes(0, 1400, 1430, sea.loud(1400, 1430, 30)))


def test_a_long_event_keeps_its_size_and_becomes_usual_after_two_weeks(history):
    def louder(days):
        loud = sea.gained(history[0][:1440:10], 30)
        later = [replace(m, time_ns=m.time_ns + day * DAY) for day in range(2, 2 + days) for m in loud]
        return judged(
            history[0], later, [replace(m, time_ns=m.time_ns + (2 + days) * DAY) for m in history[0]]
        )

    (found,) = louder(5)
    assert (found.status, found.shift_db) == ("cleared", pytest.approx(30, abs=0.3))
    assert found.cleared_ns - found.onset_ns == 5 * DAY - 9 * MINUTE
    assert [found.status for found in louder(20)] == ["accepted"]


@pytest.mark.parametrize(("interval_s", "jitter"), [(1, 0), (1.5, 0.03), (10, 0.03), (65, 0.35), (120, 0)])
def test_pulses_even_without_history(calm, history, interval_s, jitter):
    planted = calm.minutes(0, AT, AT + 75, sea.pulses(AT, AT + 40, interval_s, jitter, 30))
    (alone,) = judged(planted)
    (found,) = (finding for finding in judged(history[0], planted) if finding.pattern == "pulses")
    assert span(alone) == span(found)
    onset, raised, end = span(found)
    assert (found.pattern, onset, raised <= 20, 38 <= end <= 40) == ("pulses", 0, True, True)
    low_hz, high_hz = map(round, band_edges(found.band))
    power = 10 ** (sea.spectra.unpack([minute.spectrum for minute in planted])[:, low_hz:high_hz] / 10)
    assert found.shift_db == pytest.approx(10 * np.log10(power[:end].mean() / power[45:].mean()), abs=1.5)


def test_a_survey_with_pauses_is_one_incident_across_its_hydrophones_and_patterns(calm, history):
    lines = sea.pulses(AT, AT + 20, 10, 0.03, 40), sea.pulses(AT + 200, AT + 220, 10, 0.03, 40)
    site = [
        [*history[n], *calm.minutes(n, AT, AT + 60, lines[0]), *calm.minutes(n, AT + 200, AT + 260, lines[1])]
        for n in range(3)
    ]
    findings = judged(*site)
    assert sorted(finding.pattern for finding in findings) == ["loud"] * 6 + ["pulses"] * 6
    (incident,) = incidents(findings)
    assert (incident.pattern, incident.channels, span(incident)[::2]) == ("pulses", [*CHANNELS], (0, 220))
    assert (
        f"The whole incident lasted {duration(220 * MINUTE)} from 2025-03-04T01:00:00Z." in incident.summary
    )
    assert incident.summary.endswith("It showed on 3 hydrophones. It also showed as loud sound.")


def test_a_new_tone_but_not_a_usual_one(calm, history):
    planted = calm.minutes(0, AT, AT + 80, sea.tone(AT, AT + 60, 50, 90))
    (found,) = judged(history[0], planted)
    assert (found.pattern, found.band, span(found)) == ("tone", "49.5-50.5", (0, 35, 60))
    assert found.level_db == pytest.approx(90 + calm.offsets_db[0], abs=0.3)
    assert found.shift_db == pytest.approx(10 * np.log10(1 + 10 ** ((90 - 77.6) / 10)), abs=1.5)
    early = [*history[0][:1430], *(replace(minute, tones=planted[0].tones) for minute in history[0][1430:])]
    assert not judged(early, planted), "it was there when the first day ended"
    assert not judged([replace(minute, tones=planted[0].tones) for minute in history[0]], planted)


@pytest.mark.parametrize(("gain_db", "minutes"), [(-3, 30), (1, 360), (20, 30)])
@pytest.mark.parametrize("hydrophones", [3, 2])
def test_a_step_of_gain_is_a_fault_of_its_hydrophone(history, later, gain_db, minutes, hydrophones):
    site = [history[n] + later[n] for n in range(hydrophones)]
    site[1][AT : AT + 370] = sea.gained(site[1][AT : AT + 370], gain_db)
    findings = judged(*site)
    (incident,) = incidents(findings)
    assert (incident.pattern, incident.kind, incident.channels) == ("gain", "instrument", [CHANNELS[1]])
    assert incident.shift_db == pytest.approx(gain_db, abs=0.15)
    ((onset, raised, end),) = (span(finding) for finding in findings if finding.pattern == "gain")
    assert (onset, raised <= minutes, 365 <= end <= 370) == (0, True, True)


def test_a_ship_close_to_one_hydrophone_is_listed_and_pages_nobody(history):
    ocean, rng = sea.calm(), np.random.default_rng(0)
    for number, range_m in enumerate((0, 300, 700)):
        ocean.ships = [ocean.ship(rng, AT + 40, range_m, sea.PLACES_M[number])]
        found = incidents(judged(*(history[n] + ocean.minutes(n, AT, AT + 80) for n in range(3))))
        assert [(one.pattern, one.confirmed_ns) for one in found] == [("loud", None)]


@pytest.mark.parametrize(
    ("limit", "level_db"),
    [
        (Limit("10-40", 100, 3, "density", ("Triplet",)), 110.5),
        (Limit("10-40", 115, 3, where=("XX.A*",)), 110.5 + 14.8),
        (Limit(63, 110, 3), 106.6 + 11.6),
        (Limit("45-55", 110, 3), 107.6 + 10),
    ],
)
def test_a_limit_by_band_level_or_density(calm, limit, level_db):
    short, long = sea.loud(AT - 9, AT - 7, 30), sea.loud(AT, AT + 8, 30)
    minutes = calm.minutes(0, AT - 10, AT + 20, lambda minute: short(minute) + long(minute))
    (found,) = judged(minutes, limits={"mine": limit, "other": replace(limit, where=("XX.B*",))})
    assert (found.pattern, span(found)) == ("limit", (0, 3, 8))
    assert found.level_db == pytest.approx(level_db + calm.offsets_db[0], abs=0.4)
    assert found.shift_db == pytest.approx(found.level_db - limit.over_db, abs=0.01)


@pytest.mark.parametrize(
    ("days", "band", "direction", "joins"),
    [
        (4, "10-40", "high", True),
        (0.1, "10-40", "high", False),
        (4, "70-100", "high", False),
        (4, "10-40", "low", False),
    ],
)
def test_a_weekly_alert_joins_the_event_that_caused_it(calm, history, days, band, direction, joins):
    (loud,) = judged(history[0], calm.minutes(0, AT, AT + 70, sea.loud(AT, AT + 99, 30, 10, 40)))
    loud = replace(loud, status="cleared", cleared_ns=loud.onset_ns + int(days * DAY))
    times = {"onset_ns": START, "raised_ns": START + WEEK, "updated_ns": START + WEEK, "cleared_ns": None}
    times |= {"last_ns": START, "mean_db": 3, "peak_db": 3, "confirmed_ns": None}
    weekly = replace(
        loud, id="weekly", pattern="shift", status="raised", band=band, direction=direction, **times
    )
    review = review_site("Bay", [Hydrophone(CHANNELS[0], findings=[loud, weekly])], ForecasterSettings())
    assert len({alert.incident for alert in review.alerts}) == len(review.incidents) == 2 - joins
    first = review.incidents[0]
    assert (first.onset_ns, first.raised_ns) == (loud.onset_ns, loud.raised_ns)
    assert (first.pattern, first.cleared_ns) == (("shift", None) if joins else ("loud", loud.cleared_ns))


def test_a_fault_that_has_become_usual_is_not_raised_again(history):
    days = [
        [replace(m, time_ns=m.time_ns + n * DAY) for n in range(40) for m in own[:1440:20]] for own in history
    ]
    days[2][1000:] = sea.gained(days[2][1000:], -5)
    assert [(found.pattern, found.status) for found in judged(*days)] == [("gain", "accepted")]


def test_a_real_survey_is_one_incident_and_other_real_recordings_have_no_pulses(data):
    def found(*files):
        parts = [soundfile.read(data / "audio" / file) for file in files]
        sound = np.concatenate([samples for samples, _ in parts]) * 3e8
        return incidents(judged(minutes_of(sound, parts[0][1], start_ns=START + AT * MINUTE)))

    (survey,) = found("survey/GEO_20200101T000000Z.flac")
    assert (survey.pattern, span(survey)[0], span(survey)[1] <= 20, len(survey.alerts)) == (
        "pulses",
        0,
        True,
        1,
    )
    assert not found("MARS-20150910T000000Z-2kHz.wav")
    assert not found("soundtrap/67416073.210610033655.flac", "soundtrap/67416073.210610034155.flac")


@pytest.mark.parametrize("site", ["NRS11", "OC02"])
def test_real_hourly_tables_give_few_incidents_and_show_a_planted_source(data, site):
    table = hourly_table(data / f"series/{site}_hourly.csv")
    assert 1 < len(incidents(judged(table))) / site_years(table) <= 15
    assert raised_within_3_hours(table, 20, seed=0) >= 0.9


def test_a_limit_that_cannot_be_checked_is_warned_of(history, caplog):
    limits = {"high": Limit(1000, 0), "misspelt": Limit(63, 0, where=("Tripplet",))}
    assert not judged(history[0][:5], limits=limits)
    assert caplog.messages == [
        'the limit "high" cannot be checked at XX.A..EDH, which has no level at 891-1120 Hz',
        'the limit "misspelt" is not checked, as its `where` matches no channel or site so far',
    ]


@pytest.mark.parametrize(("missing", "alerts"), [(1, 1), (9, 1), (10, 0), (300, 0)])
def test_a_gap_as_long_as_a_limits_minutes_starts_its_count_again(history, missing, alerts):
    minutes = history[0][:5] + history[0][5 + missing : 10 + missing]
    assert len(judged(minutes, limits={"low": Limit(63, 0, 10)})) == alerts


def test_ships_that_pass_right_over_a_hydrophone_are_no_step_of_gain(calm, history):
    """Each comes and goes within half an hour, and raises the levels alike at all frequencies."""
    rng, minutes, rises_db = np.random.default_rng(0), np.arange(-15, 15)[:, None], []
    for number in np.arange(150) % 3:
        at, nearest, velocity, *_ = calm.ship(rng, rng.random(), rng.uniform(0, 400), sea.PLACES_M[number])
        ranges_m = np.hypot(abs(nearest + velocity * 60 * (minutes - at) - sea.PLACES_M), 700)
        rises_db.append(10 * np.log10(1 + (3000 / ranges_m * np.cos(minutes / 10)) ** 2))
    rises_db = np.vstack(rises_db)
    site = [
        history[n] + sea.gained(sea.repeated(calm, n, AT, AT + len(rises_db)), rises_db[:, [n]])
        for n in range(3)
    ]
    assert "gain" not in {finding.pattern for finding in judged(*site)}


@pytest.mark.parametrize(("fall_hz", "first_db", "raised"), [(0, 0, True), (0.1, 0, False), (0, -6, False)])
def test_a_tone_that_falls_or_crept_up_is_a_ships(history, later, fall_hz, first_db, raised):
    tones = np.array([(60 - fall_hz * n / 35, 95 + first_db * (n == 0), 18) for n in range(40)], "<f4")
    heard = [replace(minute, tones=tone.tobytes()) for minute, tone in zip(later[0], tones, strict=False)]
    assert bool(judged(history[0], heard)) == raised
