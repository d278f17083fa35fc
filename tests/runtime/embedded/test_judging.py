"""A command that is given no settings keeps those by which the history was judged."""

from hydrowatch.core import config
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import MINUTE
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.deliver import deliver
from hydrowatch.runtime.embedded import judging
from hydrowatch.runtime.registry import SERVICES
from tests.runtime.scenario import MONDAY

CHANNEL = "XX.PILE..HDH"


def test_every_setting_that_causes_a_rebuild_is_remembered():
    sections = {name.split(".")[0] for entry in SERVICES.values() for name in entry.settings}
    assert sections <= {*judging._SECTIONS, *judging._OF_CALLS}


def test_a_note_without_settings_keeps_the_alerts_of_a_limit(tmp_path):
    (path := tmp_path / "a.toml").write_text(
        '[levels]\nbands = ["10-40"]\n[acute.limits.consent]\nband = "10-40"\nover_db = 110\nminutes = 3\n'
    )
    db = str(tmp_path / "a.db")
    minutes = [
        MinuteLevels(
            channel=CHANNEL, time_ns=MONDAY + at * MINUTE, levels={"10-40": 100}, coverage=1, quality="ok"
        )
        for at in range(10)
    ]
    deliver(config.load(path, db=db), minutes)
    note = Event.of(CHANNEL, "note", MONDAY, text="piling")
    deliver(config.load(None, db=db), [note], as_last_judged=True)
    with Reader.open(db) as reader:
        assert [alert.pattern for alert in reader.read(Alert)] == ["limit"]
