"""History can be added while ``run`` is up, also of channels whose responses it does not have."""

import time

from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import MINUTE, SECOND, iso
from hydrowatch.simulate import station
from tests.runtime.archive.simulated import CHANNELS, MIDNIGHT, rows, run
from tests.runtime.archive.test_corrections import COUNTS, RATE, Site
from tests.runtime.harness import Cluster, until


def test_a_replay_and_an_import_go_to_the_running_services(archive, tmp_path):
    db, table = tmp_path / "a.db", tmp_path / "daily.csv"
    table.write_text("date,BB_10-40\n" + "".join(f"2019-12-0{day},90\n" for day in range(2, 9)))
    (tmp_path / "incoming").mkdir()
    with Cluster(tmp_path, db=db) as cluster:
        live = cluster.start("run", "--watch", tmp_path / "incoming").wait_for("ready")
        for files in (archive.files[1::2], archive.files):
            run("replay", *files, "--inventory", archive.xml, "--db", db)
        assert "7 levels stored" in run("import", "levels", table, "--as", "A", "--db", db)
        assert rows(db) == archive.rows
        live.stop()
    week = rows(db, WeeklyLevels)[0]
    assert (week.channel, week.p10) == ("A", 75.23)


def test_shared_minutes_and_corrections_do_not_depend_on_whether_run_is_up(tmp_path):
    site, cuts = Site(tmp_path), [0, 200, 440, 600]
    (tmp_path / "incoming").mkdir()

    def replay_part(number, shift_s=0):
        site.put(f"{number}", COUNTS[cuts[number] * RATE : cuts[number + 1] * RATE], cuts[number] + shift_s)
        site.replay()

    replay_part(0)
    with Cluster(tmp_path, db=site.db) as cluster:
        live = cluster.start("run", "--watch", tmp_path / "incoming").wait_for("ready")
        replay_part(1, shift_s=130)
        replay_part(1)
        live.stop()
    replay_part(2)
    site.assert_clean()


def test_status_names_the_live_minutes_of_a_corrected_response_until_they_are_replayed(tmp_path):
    site, start_ns = Site(tmp_path), time.time_ns() // MINUTE * MINUTE - 5 * MINUTE
    site.put("a", COUNTS[: 180 * RATE], (start_ns - MIDNIGHT) // SECOND)
    with Cluster(tmp_path, db=site.db) as cluster:
        live = cluster.start("run", "--watch", site.folder, *site.options).wait_for("ready")
        until(lambda: len(rows(site.db)) == 3)
        assert "corrected" not in run("status", "--db", site.db)
        station.inventory([station.channel_epoch(CHANNELS[0], sensitivity=900)], tmp_path / "station.xml")
        said = f"from {iso(start_ns)} to {iso(start_ns + 3 * MINUTE)} were measured through a response"
        until(lambda: said in run("status", "--db", site.db))
        site.replay()
        assert "corrected" not in run("status", "--db", site.db)
        live.stop()
