"""The findings depend on the rows that stand, and not on how or when those came."""

import numpy as np
import pytest
from msgspec.structs import replace

from hydrowatch.core.config.acute import Limit
from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.times import DAY, HOUR, MINUTE
from tests.noise.acute import ocean as sea
from tests.noise.acute.ocean import CHANNELS, START, judged, service, standing

LIMITS = {"rule": Limit("10-40", 100, 2, "density")}


@pytest.fixture(scope="module")
def eventful(calm):
    """Every pattern occurs on the second night, across midnight."""
    site = [sea.repeated(calm, number, 0, 3100) for number in range(3)]
    events = sea.loud(2860, 2900, 25), sea.pulses(2870, 2890, 8, 0.1, 45), sea.tone(2850, 2930, 60, 115)
    site[0][2840:2960] = calm.minutes(0, 2840, 2960, lambda minute: sum(event(minute) for event in events))
    site[2][2700:] = sea.gained(site[2][2700:], -4)
    return sorted((minute for own in site for minute in own), key=lambda minute: minute.time_ns)


@pytest.fixture(scope="module")
def clean(eventful):
    findings = judged(eventful, limits=LIMITS)
    assert {finding.pattern for finding in findings} == {"loud", "pulses", "tone", "gain", "limit"}
    return findings


def test_live_minute_by_minute_with_restarts(eventful, clean):
    bench = service(live=True, limits=LIMITS)
    bench.feed(eventful[:8000])
    for number, minute in enumerate(eventful[8000:]):
        bench.feed([minute])
        if number % 37 == 0:
            bench.restart()
    assert standing(bench) == clean
    assert len(bench.results) < 80, "an open finding is renewed every ten minutes, not every minute"
    assert not any(result.is_withdrawn for result in bench.results)


@pytest.mark.parametrize("seed", range(4))
def test_late_repeated_and_corrected_minutes(eventful, clean, seed):
    rng, bench = np.random.default_rng(seed), service(live=seed % 2 == 0, limits=LIMITS)
    parts = [eventful[at : at + 401] for at in range(0, len(eventful), 401)]
    for number in rng.choice(len(parts), 4):
        bench.feed(sea.gained(parts[number], 30))
    for number in rng.permutation(2 * len(parts)) % len(parts):
        bench.feed([replace(minute, revision=1) for minute in parts[number]])
        if rng.random() < 0.3:
            bench.finish()
            bench.restart()
    bench.feed(sea.gained(parts[-3], 30))  # Its revision is outdated.
    bench.finish()
    assert standing(bench) == clean


def test_old_minutes_leave_the_state_and_a_correction_rereads_only_the_weeks_that_it_bears_on(history):
    day, reads = history[0][:1440:10], []
    table = {m.time_ns + n * DAY: replace(m, time_ns=m.time_ns + n * DAY) for n in range(70) for m in day}

    def stored(wanted):
        reads.append(wanted.only[1])
        return [table[at] for at in range(wanted.only[1], wanted.only[2], MINUTE) if at in table]

    bench = service(stored=stored)
    bench.feed(list(table.values()))
    bench.finish()
    bench.restart()
    assert (reads, sum(map(len, bench.stored.values())) < 80_000) == ([], True)
    louder = [replace(m, revision=1) for m in sea.gained(list(table.values())[700:760], 30)]
    table |= {minute.time_ns: minute for minute in louder}
    bench.feed(louder)
    bench.finish()
    (found,) = standing(bench)
    assert [found] == judged(table.values())
    assert max(reads) < START + 36 * DAY


def test_maintenance_and_removed_time_are_left_out_until_the_entry_is_withdrawn(eventful, clean):
    bench, span = service(live=True, limits=LIMITS), (START + 2800 * MINUTE, START + 3000 * MINUTE)
    bench.feed(eventful)
    work = Event.of(CHANNELS[0], "maintenance", *span)
    bench.feed([work])
    assert [finding.pattern for finding in standing(bench)] == ["gain"]
    bench.feed([work.withdrawn()])
    assert standing(bench) == clean
    bench.feed(
        [RemovedMinutes(channel=CHANNELS[0], removed_ns=1, start_ns=span[0], end_ns=span[1], revision=1)]
    )
    rest = [m for m in eventful if m.channel != CHANNELS[0] or not span[0] <= m.time_ns < span[1]]
    assert standing(bench) == judged(rest, limits=LIMITS)


def test_a_new_sensor_has_no_usual_level(history, later):
    site = [history[0] + sea.gained(later[0], 20), *(history[n] + later[n] for n in (1, 2))]
    assert judged(*site)
    assert not judged(*site, [Event.of(CHANNELS[0], "new-sensor", later[0][0].time_ns)])


@pytest.mark.parametrize(("step_s", "raised_h"), [(60, 5 / 60), (3600, 3), (7200, None)])
def test_imported_rows_of_up_to_an_hour_are_judged_and_can_be_taken_back(step_s, raised_h):
    offsets = np.arange(0, 4 * 86_400, step_s, "<u4")
    levels = (8000 + 2500 * (offsets // 43_200 == 5)).astype("<i2").tobytes()
    fields = {"band": "10-40", "id": "a", "step_s": step_s, "origin": "other", "offsets": offsets.tobytes()}
    rows, bench = (
        ImportedLevels(channel="XX.I..HDH", time_ns=START, levels=levels, **fields),
        service(live=True),
    )
    bench.feed([rows])
    found = [(f.band, f.shift_db, f.onset_ns, f.raised_ns, f.cleared_ns) for f in standing(bench)]
    onset_ns = START + 60 * HOUR
    assert found == (
        [("10-40", 25, onset_ns, onset_ns + int(raised_h * HOUR), START + 3 * DAY)] if raised_h else []
    )
    bench.feed([rows.withdrawn()])
    assert not standing(bench)


def test_a_replay_in_any_order_reads_each_day_again_at_most_once(history):
    days = [[replace(m, time_ns=m.time_ns + n * DAY) for m in history[0][:1440:60]] for n in range(120)]
    table, reads = {}, []
    bench = service(stored=lambda wanted: reads.append(wanted) or table.get(wanted.only[1], []))
    for number in np.random.default_rng(0).permutation(len(days)):
        table[days[number][0].time_ns] = days[number]
        bench.feed(days[number])
    bench.finish()
    assert not standing(bench)
    assert 100 < len(reads) <= len(days)
