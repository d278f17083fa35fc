"""The embedded runner across processes."""

from hydrowatch.core.config import load
from hydrowatch.core.service import Context
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from tests.runtime import scenario


def test_a_replay_that_died_before_its_end_is_finished_by_the_next(tmp_path):
    names = scenario.channels(2)
    settings = load(db=str(tmp_path / "a.db"), inventory=scenario.write_inventory(tmp_path, names))
    packets = scenario.packets(names, minutes=4)
    expected = scenario.clean_run(settings, packets, tmp_path)
    with open_pipeline(Context(settings)) as pipeline:
        pipeline.push(packets)
        pipeline.commit()
    assert scenario.rows(settings.db) != expected
    with open_pipeline(Context(settings)) as pipeline:
        pipeline.finish()
        pipeline.commit()
    assert scenario.rows(settings.db) == expected
    with open_pipeline(Context(settings)) as pipeline:
        assert pipeline.finish() == []
