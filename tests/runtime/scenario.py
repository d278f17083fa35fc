"""A simulated observatory, and the rows that the embedded runner makes of it: the oracle for the bus."""

from itertools import zip_longest

import numpy as np
from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import ImportedWeek
from hydrowatch.core.messages.stream import DeadLetter, FeedGap, Packet, StreamHealth
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import TABLES
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.simulate import station
from hydrowatch.simulate.series import weekly_series
from hydrowatch.simulate.station import ocean_noise
from tests.runtime.harness import until

MONDAY = times.parse("2024-01-08")
RESULTS = [kind for kind in TABLES if kind not in (StreamHealth, DeadLetter, FeedGap)]
"""Health counts repeated input and tells of the clock, so it differs from run to run. Only SeedLink
reports gaps, and a clean run has no such source."""


def channels(count):
    return [f"XX.S{number:04d}..HDH" for number in range(count)]


def write_inventory(folder, names, **options):
    station.inventory([station.channel_epoch(name, **options) for name in names], folder / "stations.xml")
    return str(folder / "stations.xml")


def recording(channel, minutes, start_ns=MONDAY, level_db=80):
    counts = ocean_noise(60 * minutes, level_db, np.random.default_rng(list(channel.encode())))
    return station.miniseed(channel, start_ns, 250, counts)


def packets(names, minutes):
    """One record each, channels in turn, across the turn of a week. Some come twice, late or never."""
    streams = []
    for name in names:
        records = recording(name, minutes, MONDAY - minutes // 2 * times.MINUTE)
        del records[70:75]
        records += [records.pop(120), records[30]]
        streams.append([Packet(channel=name, data=data) for data in records])
    return [packet for turn in zip_longest(*streams) for packet in turn if packet]


def history(names, weeks=90):
    """Weeks up to the recordings, with a drop of 5 dB that the forecaster must raise."""
    imported = []
    for seed, name in enumerate(names):
        levels = weekly_series(weeks, seed).to_numpy() - 5 * (np.arange(weeks) >= weeks - 8)
        imported += [
            ImportedWeek(
                channel=name,
                band="10-40",
                week_ns=MONDAY - (weeks + 1 - number) * times.WEEK,
                status="imported",
                p10=round(float(level), 2),
            )
            for number, level in enumerate(levels)
        ]
    return imported


def events(names):
    """The operator's log leaves a measured minute and an imported week of the first channel out."""
    week_ns = MONDAY - 20 * times.WEEK
    return [
        Event.of(names[0], "maintenance", MONDAY + times.MINUTE, MONDAY + 2 * times.MINUTE),
        Event.of(names[0], "exclude", week_ns, week_ns + times.WEEK),
    ]


def rows(db, kinds=RESULTS):
    """Revisions are the runner's own, and a withdrawn row stands for no row."""
    with Database(db, create=True) as database:
        return {
            kind.table: [
                structs.replace(row, revision=0)
                for row in sorted(database.read(kind), key=lambda r: [getattr(r, f) for f in r.identity])
                if getattr(row, "status", "") != "withdrawn" and not getattr(row, "retracted", False)
            ]
            for kind in kinds
        }


def clean_run(settings, messages, folder):
    db = str(folder / "clean.db")
    with open_pipeline(Context(structs.replace(settings, db=db))) as pipeline:
        pipeline.push(map(structs.replace, messages))
        pipeline.finish()
        pipeline.commit()
    return rows(db)


def await_rows(db, expected, timeout_s=120):
    kinds = [kind for kind in RESULTS if kind.table in expected]
    try:
        until(lambda: rows(db, kinds) == expected, timeout_s, every_s=0.5)
    except AssertionError:
        found = rows(db, kinds)
        wrong = {
            table: (len(found[table]), len(wanted), [row for row in found[table] if row not in wanted][:1])
            for table, wanted in expected.items()
            if found[table] != wanted
        }
        raise AssertionError(f"rows found, rows expected and one that differs: {wrong}") from None
