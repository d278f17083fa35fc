"""Time that the operator's log leaves out counts in no export and no view, and comes back with the event."""

import msgspec
import numpy as np
import pytest

import hydrowatch
from hydrowatch.cli.status import status
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND, parse
from hydrowatch.results.export.spectra import spectra_frames
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.web.gauges import StoredGauges
from tests.results.test_minutes import check, scattered
from tests.web.stored import NOW, health, minute, store

START = parse("2024-01-01")


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "a.db", create=True) as database:
        yield database


def test_minutes_on_deck_are_in_no_export(db_url):
    on_deck = Event.of("A", "exclude", START + MINUTE + 59 * SECOND, START + 3 * MINUTE)
    levels = [80, 130, 130, 80]
    with Database(db_url, create=True) as database, hydrowatch.open(db_url) as results:
        store(database, [minute(c, START + i * MINUTE, db) for c in "AB" for i, db in enumerate(levels)])
        store(database, [on_deck, Event.of("B", "note", START, START + DAY)])
        assert results.levels("A").spsdl_db.tolist() == [80, 80]
        assert results.levels("A", unusable=True).quality.tolist() == ["ok", "excluded", "excluded", "ok"]
        assert results.levels("B").spsdl_db.tolist() == levels
        assert results.decidecades("A", 12.5).spsdl_db.tolist() == [80, 80]
        assert results.decidecades("A", 12.5, period="year").mean_spsdl_db.tolist() == [80]
        assert results.spectra().quality_flag.sel(frequency=5).values.tolist() == [[1, 4, 4, 1], [1] * 4]
        assert set(list(spectra_frames(Reader(database, ["A"])))[-1].psd_db) == {80}
        store(database, [msgspec.structs.replace(on_deck, status="withdrawn", revision=1)])
        assert results.levels("A").spsdl_db.tolist() == levels


def test_an_imported_row_is_excluded_if_any_of_its_time_is(database):
    hours = {"offsets": np.arange(0, 4 * 3600, 3600, "<u4").tobytes(), "step_s": 3600, "origin": "table"}
    hours |= {"levels": np.arange(8000, 8400, 100, "<i2").tobytes(), "id": "a", "file": "a.csv"}
    store(database, [ImportedLevels(channel="A", band="10-40", time_ns=START, **hours)])
    store(database, [Event.of("A", "maintenance", START + HOUR + 50 * MINUTE, START + 3 * HOUR)])
    with hydrowatch.open(database.path) as results:
        assert results.levels().spsdl_db.tolist() == [80, 83]
        assert results.levels(unusable=True).quality.eq("excluded").tolist() == [False, True, True, False]


@pytest.mark.parametrize("days", [1, 20, 150])
def test_views_of_any_length_leave_out_exactly_the_excluded_minutes(database, days):
    minutes = scattered(600, days)
    store(database, minutes)
    for part in (minutes[30:35], minutes[200:300], minutes[-50:]):
        end_ns = None if part[-1] is minutes[-1] else part[-1].time_ns + MINUTE
        store(database, [Event.of("A", "exclude", part[0].time_ns, end_ns)])
        for one in part:
            one.quality = "excluded"
    check(database, minutes, START - DAY // 4, START + days * DAY + DAY // 4)


def test_an_excluded_minute_is_not_shown_as_the_newest_level(database, capsys):
    store(database, [one for name in "AB" for one in (health(name), minute(name, NOW - MINUTE, 130))])
    store(database, [Event.of("A", "maintenance", NOW - HOUR)])
    gauges = {
        one.name: one.samples for one in StoredGauges(lambda: Reader(database), Settings().http).collect()
    }
    assert [sample.labels["channel"] for sample in gauges["hydrowatch_level_db"]] == ["B"]
    status(str(database.path))
    assert [line[0] for line in capsys.readouterr().out.splitlines() if " excluded " in line] == ["A"]
