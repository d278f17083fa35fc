"""``replay --fdsn`` against EarthScope's dataselect server."""

import pytest

from hydrowatch.core import config
from hydrowatch.core.times import MINUTE
from tests.runtime.archive.centre import PASSWORD, TOKEN, USER
from tests.runtime.archive.simulated import CHANNELS, DAYS, MIDNIGHT, rows, run
from tests.runtime.kafka.in_process import services
from tests.runtime.sound.clips import differences, refusal


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_ATTEMPTS", "3")
    return tmp_path / "a.db"


def test_the_real_server_gives_the_rows_of_a_local_replay(archive, dataselect, db):
    assert "add --inventory" in run("replay", "--fdsn", dataselect, *DAYS, "--db", db, ok=False)
    run("replay", "--fdsn", dataselect, *DAYS, "--inventory", archive.xml, "--db", db)
    assert rows(db) == archive.rows


def test_a_window_inside_a_file(archive, centre, db):
    window = ("--from", "2020-01-07T23:45", "--to", "2020-01-07T23:55")
    run("replay", "--fdsn", centre.url, "--channel", "xx.one", *window, "--db", db)
    span = range(MIDNIGHT - 15 * MINUTE, MIDNIGHT - 5 * MINUTE)
    expected = [row for row in archive.rows if row.channel == CHANNELS[0] and row.time_ns in span]
    assert [row for row in rows(db) if row.quality == "ok"] == expected


def test_an_inventory_at_a_url(archive, centre, db):
    run("replay", archive.folder, "--inventory", f"{centre.url}/fdsnws/station/1/query?net=XX", "--db", db)
    assert rows(db) == archive.rows


def test_passing_faults_change_nothing(archive, centre, db, monkeypatch):
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_TIMEOUT_S", "2")
    centre.fail_in_turn(429, 503, "short", "silence", None, 413, 413, None, None, "broken", "empty")
    run("replay", "--fdsn", centre.url, *DAYS, "--db", db)
    assert rows(db) == archive.rows


@pytest.mark.parametrize(
    ("fault", "words", "ok"),
    [(204, "has no data from 2020-01-08", True), (503, "status 503", False), ("empty", "is empty", False),
     ("page", "unusable", False), (413, "status 413", False), (403, "status 403", False),
     (404, "has no data from 2020-01-08", True)],
)  # fmt: skip
def test_no_data_is_told_from_a_failure_and_only_that_day_is_fetched_again(
    archive, centre, db, fault, words, ok
):
    def hit(query):
        return query["station"] == "TWO" and query["starttime"] >= "2020-01-08"

    centre.fault = lambda query: fault if hit(query) else None
    text = run("replay", "--fdsn", centre.url, *DAYS, "--db", db, ok=ok)
    assert words in text
    assert ("has no data" in text) == ok
    centre.fail_in_turn()
    centre.queries.clear()
    run("replay", "--fdsn", centre.url, *DAYS, "--db", db)
    assert all(map(hit, centre.queries))
    assert rows(db) == archive.rows


def test_a_centre_that_stays_busy_is_left_alone(centre, db):
    centre.fault = lambda query: 503
    year = ("--channel", "XX.*", "--from", "2020-01-01", "--to", "2021-01-01")
    assert "the rest was not tried" in run("replay", "--fdsn", centre.url, *year, "--db", db, ok=False)
    assert len(centre.queries) == 5 * 3


def test_a_wrong_address_is_not_taken_for_a_centre_without_data(archive, centre, db):
    text = run("replay", "--fdsn", f"{centre.url}/x", *DAYS, "--inventory", archive.xml, "--db", db, ok=False)
    assert "status 404" in text
    assert "has no data" not in text


@pytest.mark.parametrize("pattern", ["XX.*", "XX.???", "XX.O*", "XX.ONE", "xx.one"])
def test_station_codes_in_small_letters(archive, centre, db, pattern):
    centre.spelling = str.lower
    centre.station_xml = centre.station_xml.replace(b'"ONE"', b'"one"').replace(b'"TWO"', b'"two"')
    run("replay", "--fdsn", centre.url, "--channel", pattern, *DAYS[2:], "--db", db)
    assert rows(db) == [
        row for row in archive.rows if row.channel == CHANNELS[0] or "o" not in pattern.lower()
    ]


@pytest.mark.parametrize("declared", [True, False])
def test_a_restricted_channel_asks_once_for_a_login_and_is_read_with_one(
    archive, centre, db, monkeypatch, declared
):
    centre.restricted = {"TWO"}
    if declared:
        before, mark, after = centre.station_xml.partition(b'code="TWO"')
        centre.station_xml = (
            before + mark + after.replace(b"<Channel ", b'<Channel restrictedStatus="closed" ')
        )
    text = run("replay", "--fdsn", centre.url, *DAYS, "--db", db, ok=False)
    assert text.count(f"{CHANNELS[1]} is restricted") == text.count("needs a login") == 1
    assert rows(db) == [row for row in archive.rows if row.channel == CHANNELS[0]]
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_USERNAME", USER)
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_PASSWORD", f"not {PASSWORD}")
    text = run("replay", "--fdsn", centre.url, *DAYS, "--db", db, ok=False)
    assert text.count("does not take the login") == 1
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_PASSWORD", PASSWORD)
    text += run("replay", "--fdsn", centre.url, *DAYS, "--db", db)
    assert rows(db) == archive.rows
    assert PASSWORD not in text
    assert PASSWORD.encode() not in db.read_bytes()


def test_an_eida_token(archive, centre, db, tmp_path, monkeypatch):
    centre.restricted, token = {"ONE", "TWO"}, tmp_path / "eidatoken"
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_TOKEN_FILE", str(token))
    token.write_bytes(TOKEN + b"expired")
    text = run("replay", "--fdsn", centre.url, *DAYS, "--db", db, ok=False)
    assert "does not take the EIDA token" in text
    token.write_bytes(TOKEN)
    text += run("replay", "--fdsn", centre.url, *DAYS, "--db", db)
    assert rows(db) == archive.rows
    assert "S3CRET" not in text


def test_a_login_does_not_hide_the_data_of_a_centre_that_takes_none(archive, centre, db, monkeypatch):
    centre.takes_logins = False
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_USERNAME", USER)
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_PASSWORD", PASSWORD)
    run("replay", "--fdsn", centre.url, *DAYS, "--db", db)
    assert rows(db) == archive.rows


def test_the_defaults_keep_to_two_connections_and_five_requests_a_second(centre, db, monkeypatch):
    monkeypatch.delenv("HYDROWATCH_ARCHIVE_REQUESTS_PER_S")
    centre.fault = lambda query: 204
    days = ("--channel", "XX.*", "--from", "2020-01-01", "--to", "2020-01-07")
    run("replay", "--fdsn", centre.url, *days, "--jobs", 3, "--db", db, ok=False)
    assert len(centre.queries) == 12
    assert centre.most_open <= 2
    assert centre.times[-1] - centre.times[1] > (len(centre.queries) - 1) / 5


def test_a_clip_comes_from_the_centre_until_that_is_out_of_reach(archive, centre, db):
    run("replay", "--fdsn", centre.url, *DAYS, "--db", db)
    (minute,) = (row for row in rows(db) if (row.channel, row.time_ns) == (CHANNELS[0], MIDNIGHT))
    assert differences(db, minute) == pytest.approx([0] * 5, abs=0.05)
    centre.fault = lambda query: 503
    assert f"{centre.url} is out of reach" in refusal(db, CHANNELS[0], MIDNIGHT)


def test_a_gap_of_a_feed_on_kafka_can_be_filled_from_the_centre(archive, centre, db, on_bus):
    on_bus["kafka_partitions"] = 1
    settings = config.load(None, db=str(db), inventory=[str(archive.xml)], **on_bus)
    bus = ("--kafka", on_bus["kafka_servers"], "--prefix", on_bus["kafka_prefix"], "--backfill")
    with services(settings, ["levels"]) as running:
        running.settle()
        assert "Published" in run("replay", "--fdsn", centre.url, *DAYS, *bus)
        running.settle()
    assert rows(db) == archive.rows
