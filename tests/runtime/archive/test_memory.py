"""A repeated replay reads only what has changed, and still ends with the rows of a fresh one."""

import shutil

import pytest

from hydrowatch.simulate import station
from tests.runtime.archive.simulated import CHANNELS, MIDNIGHT, rows, run


@pytest.fixture
def copy(archive, tmp_path):
    shutil.copy(archive.xml, tmp_path)
    return shutil.copytree(archive.folder, tmp_path / "sds")


def replay(folder, db="a.db", *options):
    return run(
        "replay", folder, "--inventory", folder.parent / "station.xml", "--db", folder.parent / db, *options
    )


def test_files_are_known_by_their_content(archive, copy):
    replay(copy)
    assert "Read" not in replay(copy)
    assert "Read" not in replay(copy.rename(copy.with_name("moved")))
    assert "from 4 files" in replay(copy.with_name("moved"), "a.db", "--again")
    assert rows(copy.parent / "a.db") == archive.rows


def test_a_growing_archive(archive, copy):
    second = sorted(copy.iterdir())[1]
    whole = second.read_bytes()
    second.unlink()
    replay(copy)
    second.write_bytes(whole[: 512 * 200])
    assert "from 1 file " in replay(copy)
    second.write_bytes(whole)
    assert "Skipped" in replay(copy)
    assert rows(copy.parent / "a.db") == archive.rows


def test_a_corrected_response_redoes_its_channel_alone(archive, copy):
    replay(copy)
    later = station.channel_epoch(CHANNELS[1], sensitivity=900, start_ns=MIDNIGHT * 2)
    epochs = [
        station.channel_epoch(CHANNELS[0], sensitivity=900),
        station.channel_epoch(CHANNELS[1], end_ns=MIDNIGHT * 2),
    ]
    station.inventory([*epochs, later], copy.parent / "station.xml")
    assert "from 2 files" in replay(copy)
    replay(copy, "fresh.db")
    assert rows(copy.parent / "a.db") == rows(copy.parent / "fresh.db") != archive.rows


def test_changed_settings_redo_everything(copy, monkeypatch):
    replay(copy)
    monkeypatch.setenv("HYDROWATCH_LEVELS_BANDS", "15-25")
    assert "from 4 files" in replay(copy)
    assert {band for row in rows(copy.parent / "a.db") for band in row.levels} == {"15-25"}
