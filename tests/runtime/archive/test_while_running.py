"""History can be added while ``run`` is up, also of channels whose responses it does not have."""

from hydrowatch.core.messages.levels import WeeklyLevels
from tests.runtime.archive.simulated import rows, run
from tests.runtime.harness import Cluster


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
