"""After any corrections, the detections, call rates and acute alerts are those of a clean run."""

import os
import random
from itertools import permutations

import numpy as np
import pytest
import sqlalchemy as sql
from msgspec.structs import replace
from scipy import signal

from hydrowatch.core import config
from hydrowatch.core.messages import TOPICS
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.corrections import Import
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.times import HOUR, MINUTE, iso
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import state
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.registry import SERVICES
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from tests.runtime import scenario
from tests.runtime.archive.simulated import rows, run

FIRST_SEED, SEEDS = (int(number) for number in os.environ.get("CORRECTION_SEEDS", "0 2").split())
CHANNEL, LENGTH_NS = "XX.BAY..HDH", 10 * MINUTE
SLOTS = [scenario.MONDAY + at_ns for at_ns in (0, 15 * MINUTE, 30 * MINUTE, HOUR, 30 * HOUR)]
"""They do not touch, because a block keeps the background that it took from a removed neighbour's edge."""
GIVEN = [TOPICS[topic] for topic in ("events", "calls.verdicts", "calls.imported")]
RESULTS = ["levels.minute", "calls.detected", *(topic for one in SERVICES.values() for topic in one.results)]
SETTINGS = f"""
levels.bands = ["10-40"]
detector.sites.bay = {{ preset = "fin", sensors.A = "{CHANNEL}" }}
acute.limits.consent = {{ band = "10-40", over_db = 105, minutes = 3 }}
"""


def song(number):
    """Ten simulated minutes of a fin whale. Those of an odd number pass the limit."""
    noise = ocean_noise(600, 80 + 14 * (number % 2), np.random.default_rng(number))
    pulse = signal.chirp(np.arange(250) / 250, 25, 1, 17) * np.hanning(250)
    return noise + 4 * noise.std() * np.tile(np.r_[np.zeros(2500), pulse, np.zeros(2250)], 30)


class Analyst:
    def __init__(self, folder, seed):
        self.folder, self.dice, self.db, self.done = folder, random.Random(seed), folder / "a.db", []
        self.config = folder / "settings.toml"
        self.config.write_text(f"inventory = ['{scenario.write_inventory(folder, [CHANNEL])}']{SETTINGS}")
        self.songs = {}
        """The number of the song in each slot that has one."""

    def run(self, *words):
        run(*words, "--config", self.config, "--db", self.db)

    def step(self):
        steps = [self.replay, self.replay, self.retime, self.remove, self.exclude, self.include]
        steps += [self.judge, self.import_calls, self.undo, self.lose_state]
        step = self.dice.choice(steps) if self.songs else self.replay
        self.done.append(step.__name__)
        step()

    def replay(self):
        self.songs[at_ns := self.dice.choice(SLOTS)] = len(self.done)
        self.run("replay", self.file(self.folder, at_ns))

    def retime(self):
        if free := [at_ns for at_ns in SLOTS if at_ns not in self.songs]:
            self.songs[at_ns := self.dice.choice(free)] = self.songs.pop(self.dice.choice(sorted(self.songs)))
            self.run("replay", self.file(self.folder, at_ns))

    def remove(self):
        del self.songs[at_ns := self.dice.choice(sorted(self.songs))]
        self.run("remove", CHANNEL, *self.span(at_ns, LENGTH_NS), "--yes")

    def exclude(self):
        self.run("events", "add", CHANNEL, "exclude", *self.span(self.dice.choice(SLOTS), 7 * MINUTE))

    def include(self):
        if events := rows(self.db, Event):
            self.run("events", "remove", self.dice.choice(events).id)

    def judge(self):
        self.run("export", "detections", "-o", file := self.folder / "calls.csv")
        header, *lines = (line.split(",") for line in file.read_text().splitlines())
        verdicts = [f"{cells[header.index('id')]},{self.dice.random() < 0.7}" for cells in lines]
        file.write_text("\n".join(["id,verdict", *verdicts]))
        if verdicts:
            self.run("import", "verdicts", file, "--sample")

    def import_calls(self):
        at_ns, file = self.dice.choice(SLOTS), self.folder / "model.csv"
        file.write_text(f"time,duration_s,label\n{iso(at_ns + self.dice.randrange(9) * MINUTE)},2,humpback\n")
        self.run("import", "detections", file, "--as", CHANNEL, *self.span(at_ns, LENGTH_NS))

    def undo(self):
        if imports := rows(self.db, Import):
            self.run("import", "undo", self.dice.choice(sorted(imports, key=lambda one: one.imported_ns)).id)

    def lose_state(self):
        """The detector's state is left, as it holds the records that wait for the rest of their block."""
        lost = self.dice.sample(sorted(SERVICES.keys() - {"detector"}), 5)
        with Database(self.db) as database, database.transaction() as connection:
            connection.execute(sql.delete(state).where(state.c.service.in_(lost)))

    def span(self, start_ns, length_ns):
        return "--from", iso(start_ns), "--to", iso(start_ns + length_ns)

    def file(self, folder, at_ns):
        file = folder / f"song-{self.songs[at_ns]}.mseed"
        file.write_bytes(b"".join(station.miniseed(CHANNEL, at_ns, 250, song(self.songs[at_ns]))))
        return file


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_corrections_leave_the_calls_and_acute_alerts_of_a_clean_run(seed, tmp_path):
    analyst, clean = Analyst(tmp_path, seed), tmp_path / "clean"
    while len(analyst.done) < 14 or not analyst.songs:
        analyst.step()
    clean.mkdir()
    files = [analyst.file(clean, at_ns) for at_ns in analyst.songs]
    run("replay", *files, "--config", analyst.config, "--db", clean / "a.db")
    with Database(analyst.db) as database:
        given = [replace(row) for kind in GIVEN for row in database.read(kind) if not row.is_withdrawn]
    deliver(config.load(analyst.config, db=str(clean / "a.db")), given)
    kinds = [TOPICS[topic] for topic in RESULTS]
    found, expected = (scenario.rows(db, kinds) for db in (analyst.db, clean / "a.db"))
    assert any(block.calls for block in expected[Detections.table])
    for table in expected:
        odd = [
            [row for row in a if row not in b][:2] for a, b in permutations((found[table], expected[table]))
        ]
        assert found[table] == expected[table], (table, odd, analyst.done)


def test_a_replay_without_the_settings_says_so_and_one_with_them_brings_the_limit_back(tmp_path, caplog):
    analyst = Analyst(tmp_path, 0)
    analyst.songs[SLOTS[0]] = 1
    analyst.run("replay", file := analyst.file(tmp_path, SLOTS[0]))
    (alert,) = rows(analyst.db, Alert)
    assert "last used" not in caplog.text
    run("replay", file, "--inventory", scenario.write_inventory(tmp_path, [CHANNEL]), "--db", analyst.db)
    assert "last used with settings under [levels], [acute]" in caplog.text
    assert rows(analyst.db, Alert) == []
    analyst.run("replay", file)
    assert rows(analyst.db, Alert) == [alert]
