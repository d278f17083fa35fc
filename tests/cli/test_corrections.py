"""What ``remove`` and ``rename`` ask and refuse. tests/runtime/test_corrections.py checks what they do."""

import pytest

from hydrowatch.cli.history import import_weekly
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import MINUTE, iso, parse
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.deliver import deliver
from tests.runtime import scenario
from tests.runtime.observatory import NAMES, SLOTS, Operator
from tests.support import hydrowatch
from tests.web.stored import minute

OLD, NEW = NAMES[:2]


@pytest.fixture
def operator(tmp_path):
    found = Operator(tmp_path, 0)
    found.command("replay", found.recording(tmp_path, OLD, SLOTS[0], 80))
    return found


def minutes(operator):
    return [row.channel for row in scenario.rows(operator.db, [MinuteLevels])["minutes"]]


def test_remove_says_what_would_go_and_deletes_nothing_unless_told_to(operator):
    asked = hydrowatch("remove", OLD, "--db", operator.db, input="n\n", ok=False)
    assert f"This deletes {OLD}: 3 measured minutes." in asked.stdout
    assert minutes(operator) == [OLD] * 3


def test_rename_refuses_two_different_records_of_one_time(operator, tmp_path):
    operator.command("replay", operator.recording(tmp_path, NEW, SLOTS[0], 86))
    with pytest.raises(InputError, match=f"different minutes for the same time, first at {iso(SLOTS[0])}"):
        operator.command("rename", OLD, NEW)
    assert minutes(operator) == [OLD] * 3 + [NEW] * 3


def test_rename_joins_a_later_record_unless_a_retirement_would_hide_it(operator, tmp_path):
    operator.command("replay", operator.recording(tmp_path, NEW, SLOTS[2], 80))
    operator.command("events", "add", OLD, "retired", "--from", iso(SLOTS[1]))
    with pytest.raises(InputError, match="is retired"):
        operator.command("rename", OLD, NEW)
    operator.command("events", "remove", Event.of(OLD, "retired", SLOTS[1]).id)
    operator.command("rename", OLD, NEW)
    assert minutes(operator) == [NEW] * 6


def test_an_import_without_settings_keeps_the_alerts_of_a_limit(tmp_path):
    db, config = str(tmp_path / "a.db"), tmp_path / "a.toml"
    config.write_text('[acute.limits.consent]\nband = "10-40"\nover_db = 110\nminutes = 3\n')
    deliver(load(config, db=db), [minute("A", parse("2024-01-01") + at * MINUTE, 100) for at in range(10)])
    (tmp_path / "w.csv").write_text("channel,band,week,p10\nA,10-40,2023-01-02,80\n")
    (tmp_path / "none.toml").write_text("")
    for file, patterns in ((None, ["limit"]), (tmp_path / "none.toml", [])):
        import_weekly(tmp_path / "w.csv", db, None, file)
        with Reader.open(db) as reader:
            assert [alert.pattern for alert in reader.read(Alert)] == patterns
