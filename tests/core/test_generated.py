"""What is generated from the message types and settings has not drifted from them."""

from alembic.script import ScriptDirectory

from hydrowatch.core.config import reference
from hydrowatch.core.messages import schemas
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.results.store.database import HEAD, MIGRATIONS, Database
from hydrowatch.results.store.recorder import record
from tests.support import ROOT


def test_schemas_are_current():
    assert {
        file.name: file.read_text("utf-8") for file in (ROOT / "schemas").glob("*.json")
    } == schemas.files()


def test_the_newest_migration_is_known():
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == HEAD


def test_a_stale_result_never_overwrites_a_newer_one(tmp_path):
    with Database(tmp_path / "a.db", create=True) as database:
        for revision, p10 in ((1, 80), (3, 82), (2, 81), (3, 82)):
            week = WeeklyLevels(
                channel="C", band="10-40", week_ns=0, status="final", p10=p10, revision=revision
            )
            with database.transaction() as connection:
                record(connection, [week])
        assert [(week.revision, week.p10) for week in database.read(WeeklyLevels)] == [(3, 82)]


def test_the_page_of_settings_is_current():
    assert (ROOT / "docs/reference/settings.md").read_text("utf-8") == reference.page()
