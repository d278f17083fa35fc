"""After a recording is corrected, the database is that of a clean replay. On doubt, nothing is taken back."""

import shlex
import shutil

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.incidents import Position
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.simulate import station
from tests.runtime.archive.simulated import CHANNELS, MIDNIGHT, rows, run
from tests.sources.audio.recordings import CHANNEL, sea, write, write_cut

RATE = 250
COUNTS = np.random.default_rng(1).normal(0, 1000, 600 * RATE).round()
OTHER = np.random.default_rng(2).normal(0, 3000, 600 * RATE).round()


class Site:
    """A folder of recordings with its database."""

    def __init__(self, root):
        self.root, self.folder, self.db = root, root / "files", root / "a.db"
        self.folder.mkdir()
        station.inventory([station.channel_epoch(CHANNELS[0])], root / "station.xml")
        self.options = ["--inventory", root / "station.xml"]

    def put(self, name, counts, at_s=0, **options):
        records = station.miniseed(CHANNELS[0], MIDNIGHT + round(at_s * SECOND), RATE, counts, **options)
        (self.folder / name).write_bytes(b"".join(records))
        return self.folder / name

    def recorder(self, **columns):
        columns = {"files": "*.wav", "channel": CHANNEL, "sensitivity": -170} | columns
        (self.root / "r.csv").write_text(f"{','.join(columns)}\n{','.join(map(str, columns.values()))}\n")
        self.options[:2] = ["--recorders", self.root / "r.csv"]

    def replay(self, *paths, ok=True):
        return run("replay", *(paths or [self.folder]), *self.options, "--db", self.db, ok=ok)

    def assert_clean(self, *kinds):
        for file in self.root.glob("clean.db*"):
            file.unlink()
        run("replay", self.folder, *self.options, "--db", self.root / "clean.db")
        for kind in (MinuteLevels, *kinds):
            assert rows(self.db, kind) == rows(self.root / "clean.db", kind) != []
        assert "Read" not in self.replay()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(("shift_s", "renamed"), [(-7200, True), (130, False), (0.3, True)])
def test_miniseed_with_a_corrected_clock(site, shift_s, renamed):
    parts = {0: COUNTS[: 200 * RATE], 200: COUNTS[200 * RATE :]}
    files = [site.put(f"{at_s}", part, at_s) for at_s, part in parts.items()]
    site.replay()
    for file, (at_s, part) in zip(files, parts.items(), strict=True):
        file.unlink()
        site.put(f"{at_s}{'-corrected' * renamed}", part, at_s + shift_s, version=3)
    assert "corrected recordings took the place of 10 earlier minutes" in site.replay()
    site.assert_clean()


def test_a_neighbour_that_is_not_named_gets_its_part_of_a_shared_minute_back(site):
    site.put("a", COUNTS[: 220 * RATE])
    site.put("b", COUNTS[220 * RATE :], 220)
    site.replay()
    site.replay(site.put("b", COUNTS[220 * RATE :], 7200))
    site.assert_clean()


def test_a_minute_shared_with_a_file_that_is_gone_stays(site):
    gone = site.put("a", COUNTS[: 220 * RATE])
    site.put("b", COUNTS[220 * RATE :], 220)
    site.replay()
    before = rows(site.db)
    gone.unlink()
    site.replay(site.put("b", COUNTS[220 * RATE :], 7200))
    assert [row for row in rows(site.db) if row.time_ns < MIDNIGHT + 60 * MINUTE] == before[:4]


@pytest.mark.parametrize("change", ["overwritten", "repaired and grown", "in another file"])
def test_other_samples_for_the_same_time_hold_although_they_are_louder(site, change):
    first = site.put("a", COUNTS[: 400 * RATE], 10)
    site.replay()
    first.unlink()
    repaired = np.concatenate([COUNTS[: 100 * RATE], OTHER[100 * RATE :]])
    site.put("b" if change == "in another file" else "a", repaired if "grown" in change else OTHER, 10)
    site.replay()
    site.assert_clean()


def damaged(data):
    return data[: 512 * 50 + 100] + bytes(50) + data[512 * 50 + 150 :]


@pytest.mark.parametrize("fate", ["gone", "unreadable", "reused", "damaged"])
def test_a_file_that_is_lost_or_reused_takes_nothing_back(site, fate):
    file = site.put("a", COUNTS)
    site.put("b", OTHER[::-1], 7200)
    site.replay()
    before = rows(site.db)
    {
        "gone": file.unlink,
        "unreadable": lambda: file.write_bytes(bytes(4096)),
        "reused": lambda: site.put("a", OTHER, 600),
        "damaged": lambda: file.write_bytes(damaged(file.read_bytes())),
    }[fate]()
    assert ("hydrowatch remove" in site.replay()) == (fate == "damaged")
    assert [row for row in rows(site.db) if row in before] == before


def test_a_dead_sensor_s_files_are_not_taken_for_each_other(site):
    for at_s in (0, 600):
        site.replay(site.put("current", np.zeros(180 * RATE), at_s))
    assert len(rows(site.db)) == 6


@pytest.mark.parametrize("kept", [slice(150 * RATE, None), slice(300 * RATE)], ids=["start", "end"])
def test_a_trimmed_file_keeps_its_minutes_until_the_printed_command_is_run(site, kept):
    site.replay(site.put("a", COUNTS))
    before = rows(site.db)
    said = site.replay(site.put("a", COUNTS[kept], (kept.start or 0) / RATE))
    assert [row.levels for row in rows(site.db)] == [row.levels for row in before]
    run(*shlex.split(said.split("`")[1])[1:], "--yes", "--db", site.db)
    assert "warning" not in site.replay()
    site.assert_clean()


def test_the_same_samples_in_a_file_that_is_still_there_are_only_pointed_out(site):
    site.replay(site.put("a", COUNTS))
    assert "begins with the same samples as" in site.replay(site.put("b", COUNTS, 7200))
    assert len(rows(site.db)) == 20


@pytest.mark.parametrize(
    "command", [("remove", CHANNELS[0], "--yes"), ("rename", CHANNELS[0], "XX.NEW..EDH")]
)
def test_a_replay_measures_again_what_was_removed_or_renamed(site, command):
    site.replay(site.put("a", COUNTS))
    before = rows(site.db)
    run(*command, "--db", site.db)
    assert "from 1 file" in site.replay()
    assert [row for row in rows(site.db) if row.channel == CHANNELS[0]] == before
    assert "Read" not in site.replay()


def test_corrected_coordinates_are_not_unchanged(site):
    site.put("a", COUNTS[: 120 * RATE])
    for latitude in (-12.0, 12.0):
        epoch = station.channel_epoch(CHANNELS[0])
        epoch[-1].latitude = latitude
        station.inventory([epoch], site.root / "station.xml")
        site.replay()
        assert [row.latitude for row in rows(site.db, Position)] == [latitude]
    epoch[-1].latitude = epoch[-1].longitude = 0.0
    station.inventory([epoch], site.root / "station.xml")
    site.replay()
    assert rows(site.db, Position) == []


def test_a_corrected_deployment_leaves_no_earlier_position(site):
    write(site.folder, sea(120))
    for latitude, more in (1, {}), (2, {"sensitivity": -160, "clock_offset_s": 7200}), (1, {}), ("", {}):
        site.recorder(latitude=latitude, longitude=latitude, **more)
        site.replay()
        assert [row.latitude for row in rows(site.db, Position)] == [latitude] * bool(latitude)


RECORDERS = st.fixed_dictionaries(
    {},
    optional={
        "clock_offset_s": st.sampled_from([7200, -95, 0.5]),
        "skip_s": st.sampled_from([0, 40, 70]),
        "start": st.sampled_from(["2021-06-10T00:00", "2021-06-10T01:02:30"]),
        "end": st.sampled_from(["2021-06-10T03:03", "2021-06-10T03:04:10"]),
        "sensitivity": st.just(-175),
    },
)


@settings(max_examples=8, phases=[Phase.explicit, Phase.generate])
@example(steps=[({"skip_s": 70}, False), ({"end": "2021-06-10T03:03", "sensitivity": -175}, False)])
@given(steps=st.lists(st.tuples(RECORDERS, st.booleans()), min_size=2, max_size=3))
def test_any_series_of_corrections_and_moves_of_audio(tmp_path_factory, steps):
    site = Site(tmp_path_factory.mktemp("audio"))
    write_cut(site.folder, sea(420, 500), [100.4, 290], 500)
    for number, (columns, moved) in enumerate(steps):
        site.folder = site.folder.rename(site.root / f"moved-{number}") if moved else site.folder
        site.recorder(**columns)
        site.replay()
    site.assert_clean()


def test_a_corrected_clock_in_a_copy_of_the_folder_takes_the_detections_along(site):
    (site.root / "a.toml").write_text(f'[detector.sites.bay]\npreset = "fin"\nsensors.M = ["{CHANNEL}"]')
    site.options += ["--config", site.root / "a.toml"]
    write(site.folder, sea(360, 500), 500)
    site.recorder()
    site.replay()
    site.folder = shutil.copytree(site.folder, site.root / "copy")
    site.recorder(clock_offset_s=7200)
    site.replay()
    site.assert_clean(Detections)


@pytest.mark.parametrize("order", [(2, 1, 0), (0, 2, 1)])
def test_audio_files_that_are_replayed_one_by_one_share_their_minutes(site, order):
    files = write_cut(site.folder, sea(300, 500), [100.4, 190.9], 500)
    site.recorder()
    for number in order:
        site.replay(files[number])
    site.assert_clean()
