"""A gap in a live feed is shown for as long as its minutes lack data."""

import time

import pytest

from hydrowatch.core import times
from hydrowatch.core.config import load
from hydrowatch.core.messages.stream import FeedGap
from hydrowatch.core.service import Context
from hydrowatch.core.times import DAY, MINUTE, SECOND
from hydrowatch.results.export.tables import health
from hydrowatch.results.gaps import read_unfilled
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.waveform import records
from tests.runtime import scenario
from tests.support import hydrowatch


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_gap_is_shown_with_the_command_that_fills_it_until_it_is_filled(kind, request, tmp_path):
    (name,) = names = scenario.channels(1)
    db = str(tmp_path / "a.db") if kind == "sqlite" else request.getfixturevalue("db_url")
    settings = load(db=db, inventory=scenario.write_inventory(tmp_path, names))
    packets, now_ns = scenario.packets(names, minutes=20), time.time_ns()
    first, last = len(packets) * 26 // 100, len(packets) * 61 // 100
    start_ns, end_ns = (int(records.scan(packets[n].data)[0]["start_ns"]) for n in (first, last))
    gap = FeedGap(channel=name, start_ns=start_ns, end_ns=end_ns, found_ns=now_ns)

    def unfilled_after(messages):
        with open_pipeline(Context(settings)) as pipeline:
            pipeline.push(messages)
            pipeline.finish()
            pipeline.commit()
        return read_unfilled(reader, now_ns).get(name)

    with Reader.open(db, create=True) as reader:
        unfilled = unfilled_after([*packets[:first], gap, *packets[last:]])
        assert unfilled.missing_ns == pytest.approx(end_ns - start_ns, abs=20 * SECOND)
        span = (
            f"--from {times.iso(start_ns // MINUTE * MINUTE)} --to {times.iso(-(-end_ns // MINUTE) * MINUTE)}"
        )
        assert f"replay --fdsn URL --channel {name} {span}" in unfilled.advice
        assert list(health(reader))[-1]["unfilled"].tolist() == [unfilled.advice]
        assert unfilled.advice in hydrowatch("status", "--db", db).stdout
        assert not read_unfilled(reader, now_ns + 31 * DAY)
        middle = (first + last) // 2
        assert unfilled_after(packets[first:middle]).missing_ns < 0.6 * unfilled.missing_ns
        assert unfilled_after(packets[middle:last]) is None
