"""A replay that does not fit an earlier one, or its own settings, says so."""

import pytest

import hydrowatch.cli.events
import hydrowatch.cli.history
import hydrowatch.cli.status  # noqa: F401
from hydrowatch.core.errors import InputError
from tests.sources.audio.recordings import invoke, replay, sea, write


@pytest.fixture
def folder(tmp_path):
    for at_s in (0, 120):
        write(tmp_path / "files", sea(120, 500), 500, at_s)
    return tmp_path / "files"


def test_a_channel_in_other_letters_starts_no_second_series(folder, tmp_path):
    (tmp_path / "old.csv").write_text("time,TOL_63\n2021-01-04T00:00,90\n2021-01-04T01:00,91\n")
    invoke("import", "levels", tmp_path / "old.csv", "--as", "BAY", "--db", f"{folder}.db")
    assert "Results go up to 2021-01-04." in invoke("status", "--db", f"{folder}.db")
    with pytest.raises(InputError, match="has the channel 'BAY', and 'bay' looks like it"):
        replay(folder, "--as", "bay", "--sensitivity", -170)
    with pytest.raises(InputError, match="spell them alike"):
        invoke("import", "levels", tmp_path / "old.csv", "--as", "Bay", "--db", f"{folder}.db")


def test_miniseed_among_audio_is_not_passed_over_in_silence(folder):
    (folder / "day.mseed").write_bytes(bytes(512))
    assert "day.mseed is left out" in replay(folder)[1]


def test_a_detector_that_got_none_of_its_channels_is_mentioned(folder, tmp_path):
    (tmp_path / "a.toml").write_text('[detector.sites.north]\nsensors.A = "XX.BAY..HDH"\n')
    assert "no calls were sought" in replay(folder, "--config", tmp_path / "a.toml")[1]


def test_a_day_with_one_minute_is_not_called_missing(folder):
    write(folder, sea(60, 500), 500, 86_400)
    write(folder, sea(120, 500), 500, 2 * 86_400)
    assert "missing day" not in replay(folder)[1]


def test_recorders_that_lie_together_form_a_site_with_a_name_of_its_own(folder, tmp_path):
    rows = "".join(f"files,Bay {name},-170,51.58,2.79\n" for name in "AB")
    (tmp_path / "recorders.csv").write_text(f"files,channel,sensitivity,latitude,longitude\n{rows}")
    replay(folder, "--recorders", tmp_path / "recorders.csv")
    said = invoke("events", "add", "Bay", "maintenance", "--from", "2021-07-01", "--db", f"{folder}.db")
    assert "maintenance of Bay A" in said
    assert "maintenance of Bay B" in said


def test_a_skip_that_leaves_nothing_is_named(folder):
    assert "skipping 500 s of each file leaves nothing" in replay(folder, "--skip", 500)[1]


def test_a_replay_states_its_calibration(folder):
    assert "-170.0 dB re 1 V/µPa and a full scale of 1 V (the default), which is 170.0" in replay(folder)[1]
    assert (
        "-170.0 dB re 1 V/µPa and a full scale of 3 V, which is 179.5" in replay(folder, "--full-scale", 3)[1]
    )
