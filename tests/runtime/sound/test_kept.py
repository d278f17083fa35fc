"""The sound of a live feed: what is kept, for how long, and under both runners."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from hydrowatch.core import config
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.times import MINUTE, SECOND, iso
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.sound.kept import KeptSound
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from tests.runtime.archive.simulated import MIDNIGHT, rows
from tests.runtime.harness import Cluster, until
from tests.runtime.sound.clips import clip, differences, level, refusal
from tests.sources.seedlink_server import SeedLinkServer
from tests.web.stored import alert, store

CHANNEL = "XX.ONE..EDH"


@cache
def feed(minutes, rate_hz=250):
    """Records of white noise at 80 dB under a strong swell, through a response that is far from flat."""
    counts = ocean_noise(60 * minutes, 80, np.random.default_rng(minutes), rate_hz)
    return station.miniseed(CHANNEL, MIDNIGHT, rate_hz, counts)


@pytest.fixture
def xml(tmp_path):
    station.inventory([station.channel_epoch(CHANNEL)], tmp_path / "station.xml")
    return str(tmp_path / "station.xml")


def keep(db, records, stored=(), **options):
    """Keep the records as a runner does, a few at a time, and return the folder."""
    with Database(db, create=True) as database:
        store(database, stored)
        kept = KeptSound(config.load(db=str(db), **options), database)
        for at in range(0, len(records), 50):
            kept.add([Packet(channel=CHANNEL, data=record) for record in records[at : at + 50]])
            kept.save()
    return kept.folder


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.mseed"))


def test_the_oldest_sound_goes_first_and_an_acute_alert_s_minute_stays(tmp_path, xml):
    db, records = tmp_path / "a.db", feed(60)
    raised = [
        alert(CHANNEL, id=pattern, pattern=pattern, raised_ns=MIDNIGHT + minute * MINUTE)
        for pattern, minute in (("pulses", 11), ("shift", 15))
    ]
    limit = 512 * len(records) / 2
    folder = keep(db, records, raised, inventory=[xml], sound_keep_gb=limit / 1e9)
    assert limit / 2 < size(folder / "recent") <= limit
    assert size(folder / "alerts") < 512 * len(records) / 50
    for minute in (10, 58):  # the first begins in one file and goes on in the next
        samples, rate, said = clip(db, CHANNEL, MIDNIGHT + minute * MINUTE)
        assert (level(samples, rate, "10-100"), "warning" in said) == (pytest.approx(80, abs=0.2), False)
    assert "kept only for 7 days" in refusal(db, CHANNEL, MIDNIGHT + 14 * MINUTE)

    for file in folder.glob("recent/*/*"):
        os.utime(file, (0, time.time() - 8 * 86_400))
    keep(db, records[-1:])
    assert size(folder / "recent") == 512
    assert clip(db, CHANNEL, MIDNIGHT + 10 * MINUTE)


def test_repeats_are_heard_once_and_a_gap_is_silent_and_told(tmp_path, xml):
    records = feed(3)
    keep(tmp_path / "whole.db", records, inventory=[xml])
    keep(tmp_path / "a.db", records[:100] + records[80:120] + records[130:], inventory=[xml])
    whole, _, _ = clip(tmp_path / "whole.db", CHANNEL, MIDNIGHT, "--to", iso(MIDNIGHT + 3 * MINUTE))
    samples, _, said = clip(tmp_path / "a.db", CHANNEL, MIDNIGHT, "--to", iso(MIDNIGHT + 3 * MINUTE))
    silent = samples == 0
    assert f"{silent.sum() / 250:.1f} s have no recording" in said
    assert silent.mean() == pytest.approx(10 / len(records), rel=0.1)
    assert np.corrcoef(np.diff(samples[:10_000], 2), np.diff(whole[:10_000], 2))[0, 1] > 0.999


@pytest.mark.parametrize("rate_hz", [62.5, 249.9994])
def test_a_rate_that_a_wav_cannot_state_keeps_its_level_and_pitch(tmp_path, rate_hz):
    station.inventory([station.channel_epoch(CHANNEL, rate_hz)], tmp_path / "station.xml")
    tone = 1e6 * abs(station.gain(np.array([20.0]))[0]) * np.sin(2 * np.pi * 20 * np.arange(20_000) / rate_hz)
    keep(tmp_path / "a.db", station.miniseed(CHANNEL, MIDNIGHT, rate_hz, tone))
    samples, rate, _ = clip(
        tmp_path / "a.db", CHANNEL, MIDNIGHT + SECOND, "--inventory", tmp_path / "station.xml"
    )
    assert len(samples) == 60 * rate
    assert np.abs(np.fft.rfft(samples)).argmax() == 20 * 60
    assert samples.std() == pytest.approx(1e6 / np.sqrt(2), rel=0.005)


def test_sound_without_a_response_is_given_but_not_called_calibrated(tmp_path):
    keep(tmp_path / "a.db", feed(1))
    said = clip(tmp_path / "a.db", CHANNEL, MIDNIGHT)[2]
    assert ("not calibrated (no response" in said, " Pa" in said) == (True, False)
    assert "a day at most" in refusal(tmp_path / "a.db", CHANNEL, MIDNIGHT, "--to", "2100-01-01")
    assert "no sound of" in refusal(tmp_path / "a.db", "../recent/XX.ONE..EDH", MIDNIGHT)


def test_a_folder_that_cannot_be_written_is_told_of_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    keep(tmp_path / "a.db", feed(2), sound_folder=str(tmp_path / "file"))
    assert caplog.text.count("sound cannot be kept") == 1


def check_third_minute(db):
    """The feed has five minutes, of which the last may still be on its way."""
    folder = Path(f"{db}-sound")
    until(lambda: size(folder) > 512 * (len(feed(5)) - 2) and len(rows(db)) >= 3, every_s=0.5)
    assert differences(db, rows(db)[2]) == pytest.approx([0] * 5, abs=0.05)


def test_under_run_a_clip_has_the_stored_level(tmp_path, xml):
    db = str(tmp_path / "live.db")
    with Cluster(tmp_path, inventory=xml, db=db) as cluster, SeedLinkServer(3) as server:
        cluster.start("run", "--seedlink", server.address).wait_for("connected")
        until(lambda: server.sessions)
        server.add(feed(5))
        check_third_minute(db)


def test_on_kafka_the_recorder_keeps_each_packet_once(tmp_path, xml, on_bus):
    db, records = str(tmp_path / "live.db"), feed(5)
    with Cluster(tmp_path, inventory=xml, **on_bus) as cluster:
        deliver(cluster.settings, [Packet(channel=CHANNEL, data=record) for record in records[:-1]])
        cluster.start("levels")
        cluster.start("recorder", "--db", db).wait_for("recorder: ready")
        check_third_minute(db)
        cluster["recorder"].stop()
        deliver(cluster.settings, [Packet(channel=CHANNEL, data=records[-1])])
        cluster.start("recorder", "--db", db)
        until(lambda: size(tmp_path / "live.db-sound") >= 512 * len(records))
        assert size(tmp_path / "live.db-sound") == 512 * len(records)
