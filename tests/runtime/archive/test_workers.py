"""Replays in several processes and on Dask, with a worker killed in the middle of a job."""

import multiprocessing
from threading import Barrier

from tests.runtime.archive import servers
from tests.runtime.archive.simulated import DAYS, rows, run


def kill_while_both_fetch(centre, kill):
    """Hold the first two requests, which show that both workers are at work, until one worker is dead."""
    both = Barrier(2, kill, timeout=120)

    def hold(query):
        if len(centre.queries) <= 2:
            both.wait()

    centre.fault = hold


def asked_twice(centre):
    return any(centre.queries.count(query) > 1 for query in centre.queries[:2])


def test_a_dask_worker_is_killed(archive, centre, data, tmp_path):
    audio = ("replay", data / "audio/soundtrap", "--as", "XX.TRAP..HDH", "--sensitivity", "-172.8", "--db")
    run(*audio, tmp_path / "local audio.db")
    with servers.dask(tmp_path) as (address, workers):
        kill_while_both_fetch(centre, workers[0].kill)
        run("replay", "--fdsn", centre.url, *DAYS, "--scheduler", address, "--db", tmp_path / "a.db")
        assert workers[0].poll() is not None
        assert asked_twice(centre)
        options = ("--inventory", archive.xml, "--scheduler", address, "--db", tmp_path / "b.db")
        run("replay", archive.folder, *options)
        run(*audio, tmp_path / "audio.db", "--scheduler", address)
    assert rows(tmp_path / "audio.db") == rows(tmp_path / "local audio.db") != []
    assert rows(tmp_path / "a.db") == rows(tmp_path / "b.db") == archive.rows


def test_a_process_is_killed_and_the_centre_gets_no_more_requests_than_allowed(
    archive, centre, tmp_path, monkeypatch
):
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_CONNECTIONS", "2")
    kill_while_both_fetch(centre, lambda: multiprocessing.active_children()[0].kill())
    run("replay", "--fdsn", centre.url, *DAYS, "--jobs", 4, "--db", tmp_path / "a.db")
    assert asked_twice(centre)
    assert centre.most_open == 2
    assert rows(tmp_path / "a.db") == archive.rows
