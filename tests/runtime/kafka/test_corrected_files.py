"""``replay --kafka`` takes audio, and a corrected recording replaces its earlier self there too."""

from tests.runtime.archive.simulated import rows, run
from tests.runtime.archive.test_corrections import COUNTS, RATE, Site
from tests.runtime.harness import Cluster, until
from tests.sources.audio.recordings import RECORDER, sea, write


def test_audio_and_miniseed_with_corrected_clocks(tmp_path, on_bus):
    site = Site(tmp_path)
    write(site.folder, sea(240, 500), 500)
    bus = ("--kafka", on_bus["kafka_servers"], "--prefix", on_bus["kafka_prefix"])
    with Cluster(tmp_path, db=site.db, **on_bus) as cluster:
        services = [cluster.start("levels", *site.options), cluster.start("recorder")]
        for service in services:
            service.wait_for("ready")
        for shift_s in (0, 120):
            site.put("a.mseed", COUNTS[: 240 * RATE], shift_s)
            options = (site.folder, *RECORDER, "--clock-offset", shift_s)
            run("replay", *options, *bus)
            run("replay", *options, *site.options, "--db", tmp_path / f"{shift_s}.db")
            until(lambda clean=tmp_path / f"{shift_s}.db": rows(site.db) == rows(clean))
    assert len(rows(site.db)) == 8
