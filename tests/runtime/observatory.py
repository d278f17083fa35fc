"""An operator who corrects things at random, and a plain record of the facts that should be left."""

import contextlib
import io
import random
from itertools import permutations

import numpy as np
import pandas as pd
import sqlalchemy as sql
from msgspec import structs

from hydrowatch.cli import corrections, events, history, incidents, replay  # noqa: F401
from hydrowatch.cli.app import app
from hydrowatch.core import config, times
from hydrowatch.core.messages.alerts import AcceptShift, Alert, Finding
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.corrections import Import
from hydrowatch.core.messages.incidents import Event, Incident, SiteMember
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.times import DAY, HOUR, WEEK, iso
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import summaries
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from tests.runtime import scenario

NAMES = [f"XX.H{number}..HDH" for number in range(6)]
WEEKS = [scenario.MONDAY + number * WEEK for number in range(26)]
SLOTS = [WEEKS[week] + hours * HOUR for week in (2, 20, 24, 25) for hours in (5, 80)]
"""The times at which a hydrophone may have three minutes of sound."""
COMPARED = [MinuteLevels, WeeklyLevels, Forecast, Baseline, Finding, Alert, Incident, SiteMember]
SETTINGS = {
    "percentiles.min_coverage": [0.0001, 0.00015],
    "forecaster.min_shift_db": [1.0, 4.0],
    "sites.within_km": [0, 50],
}


class Operator:
    """``run`` carries out one command. The attributes say what a clean run would have to be given."""

    def __init__(self, folder, seed, run=None, more_settings=""):
        self.folder, self.dice, self.run = folder, random.Random(seed), run or self.command
        self.db, self._more_settings = str(folder / "corrected.db"), more_settings
        self.inventory = scenario.write_inventory(folder, NAMES)
        self.settings = {name: values[0] for name, values in SETTINGS.items()}
        self.sounds = {}
        """The level of each channel and slot."""
        self.imports = []
        """Each import's id, its kind and the rows that are left of it."""
        self.events, self.accepts, self.pruned, self.done = {}, [], set(), []
        self.in_use = NAMES[:3]
        Database(self.db, create=True).engine.dispose()

    def config(self):
        lines = [f"{name} = {value}" for name, value in self.settings.items()]
        lines += [f"inventory = ['{self.inventory}']", "levels.bands = ['10-40']", self._more_settings]
        (self.folder / "settings.toml").write_text("\n".join(lines))
        return self.folder / "settings.toml"

    def command(self, *words, db=None):
        arguments = [*map(str, words), "--config", str(self.config()), "--db", db or self.db]
        with contextlib.redirect_stdout(io.StringIO()):
            app(arguments, standalone_mode=False)

    def step(self):
        steps = [self.replay] * 3 + [self.import_weeks] * 3 + [self.remove, self.log, self.accept] * 2
        steps += [self.import_hours, self.undo, self.rename, self.unlog, self.reopen, self.prune, self.tune]
        self.done.append(step := self.dice.choice(steps))
        step()

    def replay(self):
        """Bring one file, which may be a new one or another copy of a known one."""
        name = self.dice.choice(self.in_use)
        if free := [at for at in SLOTS if (name, times.week_start(at)) not in self.pruned]:
            at, level_db = self.dice.choice(free), self.dice.choice([80, 86])
            self.sounds[name, at] = level_db
            self.run("replay", self.recording(self.folder / "sounds", name, at, level_db))

    def import_weeks(self):
        first, shift_db = self.dice.choice([0, 0, 12]), self.dice.choice([0, 3, -5])
        rows = [
            (name, at, round(80 + self.dice.gauss(0, 0.1) + shift_db * (at >= WEEKS[16]), 2))
            for name in self.dice.sample(self.in_use, self.dice.randint(1, 3))
            for at in WEEKS[first:]
            if (name, at) not in self.pruned
        ]
        self._import("weekly", rows)

    def import_hours(self):
        name, week_ns, level_db = self.dice.choice(self.in_use), WEEKS[18], self.dice.uniform(75, 85)
        hours = range(week_ns + self.dice.choice([0, 4]) * DAY, week_ns + 9 * DAY, HOUR)
        self._import("levels", [(name, at, round(level_db + self.dice.gauss(0, 1), 2)) for at in hours])

    def undo(self):
        if self.imports and not self.pruned:
            self.run("import", "undo", self.imports.pop(self.dice.randrange(len(self.imports)))[0])

    def remove(self):
        if not (known := self._known()):
            return
        name, first = self.dice.choice(known), self.dice.choice([0, 18, 20, 24])
        spans = [(WEEKS[first], WEEKS[first] + weeks * WEEK) for weeks in (1, 9)] + [(0, times.LATEST)]
        start_ns, end_ns = self.dice.choice([*spans, (WEEKS[18] + DAY, WEEKS[18] + 3 * DAY)])
        self.run("remove", name, "--yes", *["--from", iso(start_ns), "--to", iso(end_ns)] * bool(start_ns))

        def goes(channel, at, length_ns=1):
            return channel == name and start_ns <= at <= end_ns - length_ns

        self.sounds = {slot: level_db for slot, level_db in self.sounds.items() if not goes(*slot)}
        self.pruned = {week for week in self.pruned if not goes(*week)}
        for _, kind, rows in self.imports:
            rows[:] = [row for row in rows if not goes(*row[:2], WEEK if kind == "weekly" else 1)]

    def rename(self):
        if (known := self._known()) and (unused := NAMES[NAMES.index(max(self.in_use)) + 1 :]):
            old, new = self.dice.choice(known), unused[0]
            self.run("rename", old, new)
            names = {name: new if name == old else name for name in NAMES}
            self.in_use = [names[name] for name in self.in_use]
            self.sounds = {(names[name], at): level_db for (name, at), level_db in self.sounds.items()}
            self.pruned = {(names[name], at) for name, at in self.pruned}
            self.events = {(names[name], *rest): end for (name, *rest), end in self.events.items()}
            self.accepts = [structs.replace(one, channel=names[one.channel]) for one in self.accepts]
            for _, _, rows in self.imports:
                rows[:] = [(names[name], *rest) for name, *rest in rows]

    def log(self):
        name, start_ns = self.dice.choice(self.in_use), WEEKS[self.dice.choice([16, 18, 22])]
        kind = self.dice.choice(["exclude", "new-sensor", "retired"])
        end_ns = start_ns + self.dice.choice([2 * DAY, 3 * WEEK]) if kind == "exclude" else None
        self.events[name, kind, start_ns] = end_ns
        self.run(*_logging(name, kind, start_ns, end_ns))

    def unlog(self):
        if self.events:
            del self.events[entry := self.dice.choice(sorted(self.events))]
            self.run("events", "remove", Event.of(*entry).id)

    def accept(self):
        if shifts := [a for a in self._read(Alert, cleared_ns=None) if a.pattern in ("shift", "drift")]:
            self.run("incidents", "accept", self.dice.choice(shifts).id)
            self.accepts = self._read(AcceptShift)

    def reopen(self):
        if accepted := [alert for alert in self._read(Alert, status="accepted") if alert.accepted_ns]:
            self.run("incidents", "reopen", self.dice.choice(accepted).id)
            assert len(self._read(AcceptShift)) < len(self.accepts)
            self.accepts = self._read(AcceptShift)

    def prune(self):
        self.command("prune", "--before", iso(WEEKS[10]), "--discard")
        kept = {(minute.channel, times.week_start(minute.time_ns)) for minute in self._read(MinuteLevels)}
        self.pruned = {(name, times.week_start(at)) for name, at in self.sounds} - kept

    def tune(self):
        name = self.dice.choice(sorted(SETTINGS))
        self.settings[name] = self.dice.choice(SETTINGS[name])
        self.replay()

    def check(self):
        """Hold the database against that of a clean run on the facts that are left."""
        folder = self.folder / f"clean-{len(self.done)}"
        clean, files = str(folder / "clean.db"), []
        for number, (_, kind, rows) in enumerate(one for one in self.imports if one[2]):
            self.command(*self._importing(folder / f"{number}.csv", kind, rows), db=clean)
        files = [self.recording(folder, *slot, level_db) for slot, level_db in self.sounds.items()]
        for words in [("replay", *files)] * bool(files) + [
            _logging(*e, end) for e, end in self.events.items()
        ]:
            self.command(*words, db=clean)
        deliver(config.load(self.config(), db=clean), [structs.replace(one) for one in self.accepts])
        found, expected = scenario.rows(self.db, COMPARED), scenario.rows(clean, COMPARED)
        expected["minutes"] = [
            row
            for row in expected["minutes"]
            if (row.channel, times.week_start(row.time_ns)) not in self.pruned
        ]
        for table, rows in expected.items():
            odd = [[row for row in a if row not in b][:3] for a, b in permutations((found[table], rows))]
            assert found[table] == rows, (table, odd, [step.__name__ for step in self.done])
        assert self.pruned or _summaries(self.db) == _summaries(clean)

    def _known(self):
        return sorted({name for name, _ in self.sounds} | {r[0] for *_, rows in self.imports for r in rows})

    def _read(self, kind, **equal):
        with Database(self.db) as database:
            return [row for row in database.read(kind, **equal) if not row.is_withdrawn]

    def _import(self, kind, rows):
        self.run(*self._importing(self.folder / "table.csv", kind, rows))
        self.imports.append((max(self._read(Import), key=lambda entry: entry.imported_ns).id, kind, rows))

    def _importing(self, file, kind, rows):
        file.parent.mkdir(exist_ok=True)
        table = pd.DataFrame([(name, iso(at), "10-40", level_db) for name, at, level_db in rows])
        names = ("week", "band", "p10") if kind == "weekly" else ("time", "band", "spsdl_db")
        table.to_csv(file, header=["channel", *names], index=False)
        return "import", kind, file, *["--step", "1h", "--origin", "old"] * (kind == "levels")

    def recording(self, folder, name, at, level_db):
        counts = ocean_noise(180, level_db, np.random.default_rng([at // HOUR, level_db]))
        folder.mkdir(exist_ok=True)
        (file := folder / f"{name}.{at}.mseed").write_bytes(b"".join(station.miniseed(name, at, 250, counts)))
        return file


def _logging(name, kind, start_ns, end_ns):
    return "events", "add", name, kind, "--from", iso(start_ns), *(["--to", iso(end_ns)] if end_ns else [])


def _summaries(db):
    with Database(db) as database:
        return database.rows(sql.select(summaries).order_by(*summaries.primary_key))
