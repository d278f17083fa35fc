"""Kafka has no state while the database has results: after a loss, or on the move from ``run``."""

import time

import pytest
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.config import load
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.results.prune import prune_weeks
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.recorder import record
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate.array import Scene, strip
from tests.runtime import scenario
from tests.runtime.harness import until
from tests.runtime.kafka.in_process import lose_topics, services

NAMES = scenario.channels(3)
CHANNEL = NAMES[0]
NOISE = ("levels", "percentiles")


@pytest.fixture
def options(on_bus, db_url, tmp_path):
    inventory = scenario.write_inventory(tmp_path, NAMES)
    return on_bus | {"kafka_partitions": 1, "db": db_url, "inventory": inventory, "levels_wait_s": 1}


def minutes(first, count, level_db=80, channel=CHANNEL, start_ns=scenario.MONDAY):
    records = scenario.recording(channel, count, start_ns + first * times.MINUTE, level_db)
    return [Packet(channel=channel, data=data) for data in records]


def without_kafka(settings):
    return structs.replace(settings, kafka=structs.replace(settings.kafka, servers=""))


def stored(settings, kind, **equal):
    with Database(settings.db) as database:
        return [structs.replace(row, revision=0) for row in database.read(kind, **equal)]


def test_every_service_goes_on_from_the_results_of_run(options, tmp_path):
    scene = Scene(seconds=900, places=strip(3), density=0.004)
    file = scene.describe(tmp_path)
    options |= {"inventory": [options["inventory"], *load(file).inventory]}
    settings = load(file, **options, detector_wait_s=1, locator_wait_s=1, sites_groups={"pair": NAMES[1:]})
    array = [
        [Packet(channel=channel, data=data) for data in records]
        for sensor in range(len(scene.places))
        for channel, records in scene.records(sensor)
    ]
    history = scenario.history(NAMES)
    last_weeks = [week for week in history if week.week_ns == history[-1].week_ns]
    early = [week for week in history if week not in last_weeks] + scenario.events(NAMES)
    old_ns = scenario.MONDAY - 100 * times.WEEK  # The services keep no state for a week as old as this.
    early += minutes(0, 2, start_ns=old_ns) + minutes(0, 4)
    early += [packet for stream in array for packet in stream[: len(stream) * 4 // 5]]
    deliver(without_kafka(settings), map(structs.replace, early))
    accepted, still_open = (stored(settings, Alert, channel=name, cleared_ns=None)[0] for name in NAMES[:2])
    accept = AcceptShift(
        channel=accepted.channel,
        alert_id=accepted.id,
        as_of_ns=accepted.updated_ns,
        accepted_ns=time.time_ns(),
    )
    deliver(without_kafka(settings), [structs.replace(accept)])
    before = scenario.rows(settings.db)
    # These results rested on a part of the input, and their withdrawal was lost.
    with Database(settings.db) as database, database.transaction() as connection:
        call, forecast, window = (before[table][0] for table in ("calls", "forecasts", "density"))
        stale = [structs.replace(call, id="stale"), structs.replace(forecast, week_ns=old_ns - times.WEEK)]
        record(connection, [*stale, structs.replace(window, window_start_ns=old_ns)])

    # The array's records come again, as they do from SeedLink or a folder. The lone channel's do not.
    late = [*last_weeks, *minutes(4, 4, level_db=90), *(packet for stream in array for packet in stream)]
    late += minutes(2, 2, start_ns=old_ns)
    with services(settings) as running:
        running.settle(quiet_s=3)
        scenario.await_rows(settings.db, before, timeout_s=0)
        deliver(settings, map(structs.replace, late))
        expected = scenario.clean_run(settings, [*early, accept, *late], tmp_path)
        running.settle(quiet_s=3)
    scenario.await_rows(settings.db, expected, timeout_s=0)
    assert stored(settings, Alert, id=accepted.id)[0].status == "accepted"
    assert stored(settings, Alert, id=still_open.id)[0].updated_ns > still_open.updated_ns
    assert stored(settings, Incident, id=still_open.incident)[0].site == "pair"
    assert stored(settings, DeadLetter) == []


def test_lost_topics_leave_the_week_whole_even_if_the_recorder_comes_late(options, tmp_path):
    settings = load(**options, kafka_session_s=1)
    quiet, loud = minutes(0, 5), minutes(5, 70, level_db=90)
    deliver(settings, quiet)
    with services(settings, NOISE) as running:
        running.settle()
    lose_topics(settings)
    deliver(settings, [quiet[0], *loud])
    with services(settings, NOISE, recorder=False) as running, Database(settings.db) as database:
        running.settle(quiet_s=1.5)
        assert running.partitions["percentiles"].obstacle is None  # It has stopped waiting.
        running.add_recorder(database)
        running.settle()
    expected = scenario.clean_run(settings, quiet + loud, tmp_path)
    scenario.await_rows(settings.db, {name: expected[name] for name in ("minutes", "weekly")}, timeout_s=0)


def test_a_pruned_week_is_not_replaced_by_its_late_part(options):
    settings, next_ns = load(**options), scenario.MONDAY + times.WEEK
    deliver(without_kafka(settings), minutes(0, 3) + minutes(0, 2, start_ns=next_ns))
    before = stored(settings, WeeklyLevels)
    with Reader.open(settings.db) as reader:
        assert list(prune_weeks(reader, next_ns, None)) == [(CHANNEL, 3)]
    deliver(settings, minutes(120, 6, level_db=90))
    with services(settings, NOISE) as running:
        running.settle()
    assert stored(settings, WeeklyLevels) == before


def test_a_silence_alert_from_before_the_loss_ends_when_data_returns(options):
    settings, start_ns = (
        load(**options, levels_silence_s=1),
        (time.time_ns() // times.MINUTE - 4) * times.MINUTE,
    )
    deliver(settings, minutes(0, 2, start_ns=start_ns))
    with services(settings, NOISE) as running:
        until(lambda: running.settle() or stored(settings, Alert))
    (alert,) = stored(settings, Alert)
    lose_topics(settings)
    with services(settings, NOISE) as running:
        running.settle()
        assert stored(settings, Alert) == [alert]
        deliver(settings, minutes(2, 2, start_ns=start_ns))
        running.settle()
    assert stored(settings, Alert, id=alert.id)[0].status == "cleared"


def test_minutes_that_expired_unread_are_taken_from_the_database(options, tmp_path):
    settings, packets = load(**options), minutes(0, 5)
    with services(settings, NOISE) as running:
        running.settle()
    deliver(settings, packets)
    with services(settings, ["levels"]) as running:
        running.settle()
        running.bus.admin.delete_records(running.bus.ends(running.bus.topics.partitions(MinuteLevels.topic)))
    with services(settings, NOISE) as running:
        running.settle()
    expected = scenario.clean_run(settings, packets, tmp_path)["weekly"]
    scenario.await_rows(settings.db, {"weekly": expected}, timeout_s=0)
