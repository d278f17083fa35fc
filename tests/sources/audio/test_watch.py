"""Audio files that appear and grow in a watched folder."""

import time

import numpy as np
import pytest

from hydrowatch.core import config
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.core.service import Context
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.sources.configured import sources
from tests.sources.audio.recordings import CHANNEL, SENSITIVITY, replay, sea, stored, write, write_cut

SITE = {"bay": {"sensors": {"M": [CHANNEL]}}}


class Looks:
    """Stands in for the event that stops a source, and does so after a few looks at the folder."""

    def __init__(self):
        self.left = 4

    def is_set(self):
        return self.left <= 0

    def wait(self, seconds):
        self.left -= 1
        time.sleep(0.05)


def watch(folder, **options):
    """Start, take what is new and stop. Returns the messages that the source gave."""
    settings = config.load(db=f"{folder}-live.db", ingest_watch=[str(folder)], **options)
    with open_pipeline(Context(settings, live=True)) as pipeline:
        batches = list(sources(settings)[0].batches(pipeline.positions(), Looks()))
        messages = [message for batch in batches for message in batch.messages]
        pipeline.push(messages)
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


def test_audio_without_a_recorder_gets_a_dead_letter_that_says_what_to_do(tmp_path):
    write(tmp_path / "live", sea(5))
    (letter,) = watch(tmp_path / "live")
    assert isinstance(letter, DeadLetter)
    assert "--as and --sensitivity" in letter.reason
