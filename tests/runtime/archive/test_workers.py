"""Replays in several processes and on Dask, with a worker killed in the middle of a job."""

import multiprocessing
import os
from contextlib import closing
from threading import Barrier

import pytest

from hydrowatch.core.config import load
from hydrowatch.core.errors import HydrowatchError
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.service import Context
from hydrowatch.runtime.archive import workers as running
from hydrowatch.runtime.archive.jobs import Job, Outcome
from tests.runtime.archive import servers
from tests.runtime.archive.simulated import CHANNELS, DAYS, rows, run
from tests.support import ROOT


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


def harmless(context):
    return [Outcome(problems=["done"])]


def deadly(context):
    os._exit(1)


def test_dask_blames_only_the_job_that_kills_and_says_when_no_worker_is_left(
    archive, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")  # Each death costs a start.
    context = Context(load(inventory=[str(archive.xml)]))
    tasks = [Job(job, job.__name__, (), ()) for job in (deadly, *[harmless] * 6)]
    with servers.dask(tmp_path, 3) as (address, _), closing(running.Cluster(context, address)) as cluster:
        cluster._client.wait_for_workers(3)
        done = [(task.name, outcome.failure) for task, outcomes in cluster.run(tasks) for outcome in outcomes]
        assert [name for name, failure in done if failure] == ["deadly"]
        assert len(done) == 7
        assert "harmless is done again alone" in caplog.text
        monkeypatch.setattr(running, "_CLUSTER_WAIT_S", 2)
        with pytest.raises(HydrowatchError, match="no worker for 2 s"):
            list(cluster.run(tasks))
    assert "has no worker. Waiting" in caplog.text


def test_workers_find_the_calls_that_one_process_does(archive, tmp_path):
    config = tmp_path / "calls.toml"
    config.write_text(f'[detector.sites.sea]\npreset = "fin"\nsensors.A = "{CHANNELS[0]}"')
    options = ("replay", archive.folder, "--inventory", archive.xml, "--config", config, "--db")
    run(*options, tmp_path / "one.db")
    run(*options, tmp_path / "two.db", "--jobs", 2)
    with servers.dask(tmp_path) as (address, _):
        run(*options, tmp_path / "dask.db", "--scheduler", address)
    one, two, dask = (rows(tmp_path / f"{name}.db", Detections) for name in ("one", "two", "dask"))
    assert one == two == dask
    assert len(one) == 8
