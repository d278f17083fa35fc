"""Audio files that appear and grow in a watched folder."""

import time

import numpy as np
import pytest
from msgspec.structs import replace

from hydrowatch.core import config
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.core.service import Context
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.runtime.intake import sources
from hydrowatch.simulate import station
from tests.sources.audio.recordings import CHANNEL, SENSITIVITY, START, replay, sea, stored, write, write_cut

SITE = {"bay": {"sensors": {"M": [CHANNEL]}}}


class Looks:
    """Stands in for the event that stops a source, and does so after a few looks at the folder."""

    def __init__(self, left):
        self.left = left

    def is_set(self):
        return self.left <= 0

    def wait(self, seconds):
        self.left -= 1
        time.sleep(0.05)


def watch(folder, looks=6, **options):
    """Start, take what is new and stop. Returns the messages that the source gave."""
    settings = config.load(db=f"{folder}-live.db", ingest_watch=[str(folder)], **options)
    with open_pipeline(Context(settings, live=True)) as pipeline:
        batches = list(sources(settings)[0].batches(pipeline.positions(), Looks(looks)))
        messages = [message for batch in batches for message in batch.messages]
        pipeline.push(messages)
        pipeline.finish()
        pipeline.commit({name: at for batch in batches for name, at in batch.positions.items()})
    return messages


@pytest.mark.parametrize("sites", [{}, SITE], ids=["levels", "detector"])
def test_files_that_come_and_grow_give_the_rows_of_a_replay(tmp_path, sites):
    files = write_cut(tmp_path / "all", sea(420), [70.4, 200.9])
    folder = tmp_path / "live"
    folder.mkdir()
    options = {"audio_channels": [CHANNEL], "audio_sensitivity": [SENSITIVITY], "detector_sites": sites}
    for file in files:
        for share in (0.6, 1):
            (folder / file.name).write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
            watch(folder, **options)
    assert not watch(folder, **options)
    (tmp_path / "a.toml").write_text(f'[detector.sites.bay]\nsensors.M = ["{CHANNEL}"]' * bool(sites))
    expected, _ = replay(tmp_path / "all", "--config", tmp_path / "a.toml")
    live = stored(tmp_path / "live-live.db")
    assert [(m.levels, m.flags, m.spectrum) for m in live] == [(m.levels, "", m.spectrum) for m in expected]
    assert sites or not stored(tmp_path / "live-live.db", StreamHealth)[0].counts.keys() & {
        "gaps",
        "overlaps",
    }
    heard = (
        [(b.coverage, b.noise_level_db) for b in stored(tmp_path / db, Detections)]
        for db in ("live-live.db", "all.db")
    )
    np.testing.assert_allclose(*heard, atol=0.01)


RECORDER = {"audio_channels": [CHANNEL], "audio_sensitivity": [SENSITIVITY]}


def assert_as_replayed(folder, *options):
    live, (clean, _) = stored(f"{folder}-live.db"), replay(folder, *options)
    assert [replace(row, revision=0) for row in live] == [replace(row, revision=0) for row in clean] != []


@pytest.mark.parametrize("seconds", [180, 300])
def test_a_file_that_is_overwritten_is_measured_again(tmp_path, seconds):
    for samples in (sea(180, 500), 3 * sea(seconds, 500, seed=1)):
        write(tmp_path / "in", samples, 500)
        watch(tmp_path / "in", **RECORDER)
    assert_as_replayed(tmp_path / "in")


@pytest.mark.parametrize(
    ("column", "value"), [("clock_offset_s", 95), ("skip_s", 70), ("end", "2021-06-10T03:01:10")]
)
def test_a_corrected_recorders_table_takes_the_old_minutes_back(tmp_path, column, value):
    write_cut(tmp_path / "in", sea(330, 500), [100.4, 200], 500)
    table = tmp_path / "r.csv"
    for cell in ("", value):
        table.write_text(f"files,channel,sensitivity,{column}\n*.wav,{CHANNEL},-170,{cell}\n")
        watch(tmp_path / "in", audio_recorders=str(table))
    assert_as_replayed(tmp_path / "in", "--recorders", table)


def test_a_file_that_is_renamed_just_after_it_was_measured_takes_its_minutes_along(tmp_path):
    file = write(tmp_path / "a", sea(120))
    assert any(isinstance(one, RecordedFile) for one in watch(tmp_path / "a", looks=1, **RECORDER))
    file.rename(file.with_name("rec_20210610_050000.wav"))
    watch(tmp_path / "a", **RECORDER)
    assert_as_replayed(tmp_path / "a")


def test_miniseed_that_is_rewritten_with_another_clock_takes_its_old_minutes_back(tmp_path):
    station.inventory([station.channel_epoch(CHANNEL)], xml := tmp_path / "station.xml")
    (folder := tmp_path / "in").mkdir()
    for start_ns in (START, START - 100 * 10**9):
        (folder / "day").write_bytes(b"".join(station.miniseed(CHANNEL, start_ns, 250, 1e5 * sea(300, 250))))
        watch(folder, inventory=[str(xml)])
    assert_as_replayed(folder, "--inventory", xml)


def test_audio_without_a_recorder_gets_a_dead_letter_that_says_what_to_do(tmp_path):
    write(tmp_path / "live", sea(5))
    (letter,) = watch(tmp_path / "live")
    assert isinstance(letter, DeadLetter)
    assert "--as and --sensitivity" in letter.reason
