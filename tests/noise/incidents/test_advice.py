"""What an operator is told to do about an incident, and what comes of doing it."""

import shlex

import pytest

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.results.incidents import alerts_of, why_withdrawn
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate.site import as_site_weeks, site_levels
from hydrowatch.web.advice import commands
from tests.noise.forecaster.series import shifted
from tests.support import hydrowatch

LEVELS = site_levels(shifted(70, 80, 5)[:80], own_db=0.03)


def incidents(db):
    with Reader.open(db) as reader:
        return reader.read(Incident)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "a.db")


def test_the_date_of_a_new_sensor_is_asked_for_and_bad_data_is_left_out_on_all_hydrophones(db):
    deliver(Settings(db=db), as_site_weeks(LEVELS))
    (incident,) = incidents(db)
    _, replaced, bad, _ = commands(incident, ["--db", db]).values()
    assert "DATE-OF-THE-CHANGE" in hydrowatch(*shlex.split(replaced)[1:], ok=False).stderr
    for line in bad.split(" && "):
        hydrowatch(*shlex.split(line)[1:])
    assert incidents(db) == []
    with Reader.open(db) as reader:
        (withdrawn,) = reader.including_withdrawn().read(Incident, id=incident.id)
        assert [alert.status for alert in alerts_of(reader, withdrawn)] == ["withdrawn"] * len(
            withdrawn.alerts
        )
        assert "exclude of XX.H3..EDH" in why_withdrawn(reader, withdrawn)


def test_an_accepted_change_of_the_ocean_stays_accepted_when_a_faulty_hydrophone_is_corrected(db):
    wrong = LEVELS.copy()
    wrong.iloc[77:, 2] -= 10
    deliver(Settings(db=db), as_site_weeks(wrong))
    (ocean,) = [one for one in incidents(db) if one.kind == "ocean"]
    header, first, *_ = hydrowatch("alerts", "--db", db).stdout.splitlines()
    assert header.split() == ["id", "raised", "status", "kind", "direction", "summary"]
    assert first.startswith(ocean.id)
    hydrowatch("incidents", "accept", ocean.id, "--db", db)
    deliver(Settings(db=db), as_site_weeks(LEVELS))
    assert [(one.id, one.status) for one in incidents(db)] == [(ocean.id, "accepted")]
    hydrowatch("incidents", "reopen", ocean.id, "--db", db)
    assert [(one.id, one.cleared_ns) for one in incidents(db)] == [(ocean.id, None)]
