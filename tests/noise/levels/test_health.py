"""A simulated station's faults, from its packets to the verdict that people see."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter, Packet, StreamHealth
from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND, WEEK, parse
from hydrowatch.noise.levels.health import LETTERS_A_DAY
from hydrowatch.noise.levels.rhythm import Rhythm
from hydrowatch.results import verdicts
from hydrowatch.results.fleet import read_channels
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.simulate import station
from tests.noise.levels.ocean import CHANNEL, levels_bench, noise
from tests.web.stored import store

RATE = 25
COUNTS = noise(60, rate=RATE)


class Station:
    """Sends slowly sampled data to a live levels service, whose clock it moves."""

    def __init__(self, folder, **options):
        self.bench, self.folder = levels_bench(live=True, bands=("1-10",), **options), folder
        self.bench.now -= self.bench.now % HOUR

    def send(self, start_ns, seconds, flat=False):
        counts = np.resize(COUNTS, seconds * RATE) * (not flat)
        data = b"".join(station.miniseed(CHANNEL, start_ns, RATE, counts))
        self.bench.feed([Packet(channel=CHANNEL, data=data)])

    def stream(self, minutes, offset_ns=0, **options):
        for _ in range(minutes):
            self.bench.wait(60)
            self.send(self.bench.now - MINUTE + offset_ns, 60, **options)

    def read(self, later_ns=0):
        with Database(self.folder / "a.db", create=True) as database:
            store(database, self.bench.results)
            return read_channels(Reader(database), 21, self.bench.now + later_ns)

    def says(self):
        return verdicts.of_feed(*self.read()).state

    def alerts(self):
        return [(m.pattern, m.status) for m in self.bench.results if isinstance(m, Alert)]


@pytest.fixture
def site(tmp_path):
    return Station(tmp_path)


@pytest.mark.parametrize(
    ("fault", "state"),
    [
        ({"offset_ns": -1024 * WEEK}, "stuck"),
        ({"offset_ns": -3 * HOUR}, "stuck"),
        ({"offset_ns": -46 * 365 * DAY}, "stuck"),
        ({"offset_ns": 400 * DAY}, "stuck"),
        ({"offset_ns": 20 * HOUR}, "clock"),
        ({"offset_ns": 10 * MINUTE}, "clock"),
        ({"flat": True}, "unusable"),
    ],
)
def test_a_fault_raises_one_alert_that_outlasts_a_restart_and_ends_with_it(site, fault, state):
    site.stream(20)
    assert site.says() == "ok"
    site.stream(17, **fault)
    (channel,) = site.read()
    assert verdicts.of_channel(channel)[:2] == ("fault", state)
    assert channel.data_end_ns <= site.bench.now
    assert channel.is_news(0, of_feed=True)
    site.bench.restart()
    site.stream(3, **fault)
    assert site.alerts() == [(state, "raised")]
    site.bench.wait(600)
    site.stream(12)
    assert site.alerts() == [(state, "raised"), (state, "cleared")]
    assert site.says() == "ok"


def test_a_station_that_repeats_old_data_alerts_and_stays_live_for_good(site):
    site.stream(5)
    old_ns = site.bench.now - 5 * MINUTE
    for wait_s in (*[300] * 4, *[86_400] * 30):
        site.bench.wait(wait_s)
        site.send(old_ns, 60)
    assert (site.says(), site.alerts()) == ("stuck", [("stuck", "raised")])
    assert verdicts.of_pipeline(site.read()).tone == "fault"


def test_five_days_late_is_never_green_and_a_short_backlog_is_no_alert(site, tmp_path_factory):
    site.stream(5, -5 * DAY)
    assert site.says() == "catching-up"
    site.stream(12, -5 * DAY)
    assert site.alerts() == [("late", "raised")]
    assert "5 days late" in verdicts.of_channel(*site.read()).reason
    other = Station(tmp_path_factory.mktemp("other"))
    other.stream(10, -5 * DAY)
    other.stream(10)
    assert (other.says(), other.alerts()) == ("ok", [])


@pytest.mark.parametrize(("offset_ns", "state"), [(3 * HOUR, "clock"), (-46 * 365 * DAY, "stuck")])
def test_a_clock_that_was_never_right(site, offset_ns, state):
    site.stream(17, offset_ns)
    (channel,) = site.read()
    assert (verdicts.of_channel(channel).state, channel.data_end_ns) == (state, None)


def test_a_late_feed_that_falls_weeks_behind_is_not_called_on_time(site):
    site.stream(17, -21 * DAY + 5 * MINUTE)
    site.bench.wait(600)
    site.stream(1, -21 * DAY - 5 * MINUTE)
    (alert,) = site.bench.latest(Alert)
    assert (site.says(), alert.status) == ("history", "cleared")
    assert "21 days old" in alert.summary


def test_one_record_from_tomorrow_changes_nothing_and_hides_no_stall(site):
    site.stream(10)
    site.send(site.bench.now + 20 * HOUR, 5)
    assert site.says() == "ok"
    site.stream(2)
    (channel,) = site.read()
    assert (channel.condition, channel.usable, channel.data_end_ns) == ("ok", True, site.bench.now)
    assert site.alerts() == []
    assert verdicts.of_pipeline([channel]).label == "Up to date"
    for later_ns in (6 * MINUTE, 20 * HOUR):
        assert verdicts.of_pipeline(site.read(later_ns)).state == "stalled"


@pytest.mark.parametrize(("every_s", "files"), [(900, 4), (3600, 4), (86_400, 3)])
def test_files_that_end_inside_a_minute_are_healthy_until_one_is_missed(site, every_s, files):
    site.bench.now += 2 * SECOND + every_s // 10 * SECOND
    for _ in range(files):
        site.send(site.bench.now - every_s * SECOND * 11 // 10, every_s)
        site.bench.restart()
        site.bench.wait(every_s)
        (channel,) = site.read()
        assert (channel.condition, channel.usable) == ("ok", True)
    assert site.bench.latest(MinuteLevels)[-1].quality == "low-coverage"
    assert (site.alerts(), channel.health.rhythm_s) == ([], every_s)
    site.bench.wait(every_s / 4 + 900)
    assert site.alerts() == [("silence", "raised")]


def test_a_backlog_and_an_outage_teach_a_stream_no_patience(site):
    site.send(site.bench.now - 2 * HOUR, 7200)
    site.stream(15)
    site.bench.wait(7200)
    site.send(site.bench.now - 2 * HOUR, 7200)
    site.bench.wait(900)
    assert site.alerts() == [("silence", "raised"), ("silence", "cleared"), ("silence", "raised")]


@settings(max_examples=50)
@given(st.integers(10, 1440), st.lists(st.floats(0, 0.1), min_size=3, max_size=30), st.integers(3, 30))
def test_any_steady_rhythm_is_learned_through_jitter_and_one_outage(minutes, delays, outage):
    rhythm, period_ns, last_ns = Rhythm(), minutes * MINUTE, None
    for number, delay in enumerate(delays):
        end_ns = parse("2024-01-01") + (number + 20 * (number >= outage)) * period_ns
        now_ns = end_ns + int(delay * period_ns)
        rhythm.advance(end_ns - period_ns, end_ns, last_ns, now_ns, 15 * MINUTE)
        last_ns = now_ns
        assert rhythm.usual_ns == pytest.approx(period_ns, rel=0.101)


def test_a_clock_reset_to_1980_leaves_a_sample_and_a_count(site):
    records = station.miniseed(CHANNEL, parse("1980-01-06"), RATE, COUNTS)
    for record in records:
        site.bench.feed([Packet(channel=CHANNEL, data=record * 3)])
        site.bench.restart()
    site.bench.wait(60)
    letters = site.bench.latest(DeadLetter)
    assert len(letters) == LETTERS_A_DAY < len(records) / 5
    assert {letter.payload for letter in letters} == set(records[:LETTERS_A_DAY])
    assert site.bench.latest(StreamHealth)[0].counts["stray"] == 3 * len(records)
