import pytest

from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError


def test_options_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "a.toml").write_text('db = "file.db"\n[levels]\nwait_s = 5\nsilence_s = 7\n')
    monkeypatch.setenv("HYDROWATCH_DB", "variable.db")
    monkeypatch.setenv("HYDROWATCH_LEVELS_WAIT_S", "6")
    monkeypatch.setenv("HYDROWATCH_LEVELS_BANDS", "10-40, 20 - 30 Hz")
    settings = load(file, db="option.db")
    assert (settings.db, settings.levels.wait_s, settings.levels.silence_s) == ("option.db", 6, 7)
    assert list(settings.levels.edges()) == ["10-40", "20-30"]


def test_a_file_as_people_save_it(tmp_path):
    (file := tmp_path / "a.toml").write_bytes(
        b'\xef\xbb\xbfInventory = "a.xml"\r\n\r\n[LEVELS]\r\nMin-Coverage = 0.8\r\n'
    )
    settings = load(file)
    assert (settings.inventory, settings.levels.min_coverage) == (("a.xml",), 0.8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[levels]\nmin_covrage = 0.8", r"levels\.min_covrage \(did you mean levels\.min_coverage"),
        ("[levles]\nwait_s = 1", r"levles \(did you mean levels"),
        ("[levels]\nmin_coverage = 80", r"<= 1\.0 - at `levels\.min_coverage`"),
        ("[levels]\nmin_coverage = 0,8", "line 2"),
        ('[levels]\nbands = ["40-10"]', "'40-10' is not a band"),
        ("db = " + "[" * 5000, "recursion"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    (file := tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.toml.*{cause}"):
        load(file)


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("HYDROWATCH_LEVELS_WAIT", "6")
    with pytest.raises(InputError, match=r"HYDROWATCH_LEVELS_WAIT \(did you mean HYDROWATCH_LEVELS_WAIT_S"):
        load()


def test_a_wrong_option_is_not_blamed_on_a_variable(monkeypatch):
    monkeypatch.setenv("HYDROWATCH_LEVELS_WAIT_S", "6")
    with pytest.raises(InputError, match=r"settings \(options\).*full_scale_v"):
        load(None, audio_full_scale_v=0)
