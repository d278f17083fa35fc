"""Green means checked, recently."""

import pytest

from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import DAY, HOUR, MINUTE, WEEK, iso
from hydrowatch.results import verdicts
from hydrowatch.results.fleet import read_channels
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from tests.support import hydrowatch
from tests.web.stored import NOW, THIS_WEEK, alert, health, minute, store, weeks

WELL = [health("A"), *weeks("A", 3)]
SILENT = health("A", condition="silence", reason="A has sent no data.")
ACCEPTED = alert("A", status="accepted", cleared_ns=THIS_WEEK - WEEK, accepted_ns=NOW - HOUR)


def last_week(status):
    return Forecast(channel="A", band="10-40", week_ns=THIS_WEEK - WEEK, status=status)


def read(folder, messages, later_ns=0):
    with Database(folder / "a.db", create=True) as database:
        store(database, messages)
        return read_channels(Reader(database), 21, NOW + later_ns)


@pytest.mark.parametrize(
    ("messages", "later_ns", "channel", "ocean", "pipeline"),
    [
        (WELL, 0, "good expected", "good expected", "good ok"),
        (WELL, 2 * HOUR, "fault unchecked", "quiet unknown", "fault stalled"),
        (WELL[1:], 0, "good expected", "good expected", "quiet history"),
        (WELL[1:], 1100 * DAY, "quiet ended", "quiet unknown", "quiet history"),
        ([health("A")], 0, "quiet learning", "quiet learning", "good ok"),
        ([*WELL, SILENT], 0, "fault silence", "quiet unknown", "fault starved"),
        ([*WELL, last_week("learning")], 0, "quiet partly-judged", "quiet partly-judged", "good ok"),
        ([*WELL, last_week("excluded")], 0, "quiet partly-judged", "quiet partly-judged", "good ok"),
        ([*WELL, ACCEPTED], 0, "good accepted", "good accepted", "good ok"),
        ([*WELL, alert("A")], 0, "ocean ocean-change", "ocean ocean-change", "good ok"),
        ([*WELL, alert("A", kind="instrument")], 0, "fault sensor-fault", "quiet unknown", "good ok"),
        (
            [*WELL, SILENT, alert("A"), health("B"), *weeks("B", 3)],
            0, "fault silence", "ocean unconfirmed", "good ok",
        ),
        (
            [*WELL, health("A", valid_until_ns=NOW + 30 * DAY)],
            14 * DAY, "quiet not-judged", "quiet unknown", "good ok",
        ),
        (
            [*WELL, SILENT, Event.of("A", "maintenance", NOW - DAY)],
            0, "quiet maintenance", "quiet unknown", "quiet maintenance",
        ),
    ],
)  # fmt: skip
def test_each_state(tmp_path, messages, later_ns, channel, ocean, pipeline):
    channels = read(tmp_path, messages, later_ns)
    each = [verdicts.of_channel(channel) for channel in channels]
    found = each[0], verdicts.of_ocean(channels, each), verdicts.of_pipeline(channels)
    assert [f"{verdict.tone} {verdict.state}" for verdict in found] == [channel, ocean, pipeline]
    assert all(verdict.reason.endswith(".") for verdict in (*found, verdicts.of_instruments(channels, each)))


def test_an_accepted_shift_tells_when_it_was_accepted(tmp_path):
    assert iso(NOW - HOUR) in verdicts.of_channel(*read(tmp_path, [*WELL, ACCEPTED])).reason


def test_nothing_from_the_future_is_the_newest(tmp_path):
    ahead = [health("A", data_end_ns=NOW + DAY), minute("A", NOW - MINUTE), minute("A", NOW + DAY)]
    (channel,) = read(tmp_path, ahead)
    assert (channel.data_end_ns, channel.minute.time_ns) == (NOW, NOW - MINUTE)


def test_status_repeats_the_verdicts(tmp_path):
    read(tmp_path, [*WELL, SILENT])
    said = hydrowatch("status", "--db", tmp_path / "a.db").stdout
    assert all(words in said for words in ("Cannot tell", "1 in trouble", "No fresh data", "Silent"))


def test_history_ends_with_its_last_week_even_if_an_older_recording_was_replayed(tmp_path):
    with Database(tmp_path / "a.db", create=True) as database:
        store(database, [health("A", latency_s=None, data_end_ns=NOW - 100 * WEEK), *weeks("A", 3)])
        (channel,) = read_channels(Reader(database), 21)
    assert channel.data_end_ns == THIS_WEEK


def test_history_does_not_reach_into_a_week_that_was_emptied(tmp_path):
    emptied = WeeklyLevels(channel="A", band="10-40", week_ns=THIS_WEEK - WEEK, status="thin")
    with Database(tmp_path / "a.db", create=True) as database:
        store(database, [emptied])
        (channel,) = read_channels(Reader(database), 21)
    assert channel.data_end_ns == emptied.week_ns


def test_history_ends_with_its_last_row_and_not_with_its_week(tmp_path):
    (tmp_path / "a.csv").write_text(
        "time,10-40\n" + "".join(f"2024-03-05T{h:02}:00Z,80\n" for h in range(20))
    )
    hydrowatch(
        "import", "levels", tmp_path / "a.csv", "--as", "A", "--db", tmp_path / "a.db", "--kind", "density"
    )
    assert "Results go up to 2024-03-05." in hydrowatch("status", "--db", tmp_path / "a.db").stdout


def test_the_ocean_is_not_green_during_an_acute_event(tmp_path):
    pulses = alert("A", band="14-86", pattern="pulses", direction="high", summary="Shots.")
    channels = read(tmp_path, [*WELL, pulses])
    ocean = verdicts.of_ocean(channels, [verdicts.of_channel(channel) for channel in channels])
    assert (ocean.tone, ocean.label, ocean.reason) == ("ocean", "Pulses", "1 open alert on 1 channel. Shots.")
