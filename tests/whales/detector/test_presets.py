"""Each call type of the fin and blue presets, on sounds made to the published descriptions."""

import numpy as np
import pytest
from scipy.signal.windows import tukey

from hydrowatch.core import config
from hydrowatch.core.config.presets import PRESETS, CallType, Contour
from hydrowatch.core.errors import InputError
from hydrowatch.whales.detector.analysis import searchable
from tests.whales.chain import RATE, add, noise, search, seconds, shot


def unit(hz, duration_s, taper=0.3):
    count = int(duration_s * RATE)
    contour = np.interp(np.linspace(0, 1, count), np.linspace(0, 1, len(hz)), hz)
    wave = np.sin(2 * np.pi * np.cumsum(contour) / RATE) * tukey(count, taper)
    return wave / wave.std()


PULSE = unit([28, 20, 16], 1, 1)
CALLS = {
    "A": ("blue", "antarctic", unit([26, 26], 7)),
    "AB": ("blue", "antarctic", np.r_[unit([27.5, 27.3], 8), 0.8 * unit([27, 19.5], 2)]),
    "Z": ("blue", "antarctic", np.r_[unit([27, 27], 8), 0.5 * unit([26, 20], 1.5), unit([19, 18], 8) / 2]),
    "Pacific B": ("blue", "song", unit([45, 42], 15)),
    "short D": ("blue", "d", unit([90, 55, 40], 1.3)),
    "long D": ("blue", "d", unit([65, 45, 32], 4)),
    "20 Hz": ("fin", "20-hz", PULSE),
    "20 Hz with its overtone": ("fin", "20-hz", PULSE + np.r_[unit([95, 80], 0.5, 1), np.zeros(RATE // 2)]),
    "20 Hz running into an echo": ("fin", "20-hz", np.r_[PULSE, np.zeros(RATE // 10), PULSE / 2]),
    "upcall": ("right", "upcall", unit([85, 110, 185], 1)),
    "40 Hz": ("fin", "40-hz", unit([72, 40], 0.5, 0.7)),
}


@pytest.mark.parametrize("level_db", [88, 115])
@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_found_once_as_its_type(name, level_db):
    preset, call_type, wave = CALLS[name]
    (call,) = search(add(noise(150, seed=level_db), wave * 10 ** (level_db / 20), 70), preset).calls
    assert call.call_type == call_type
    assert 69.5 < seconds(call) < 72.5
    assert preset != "fin" or call.duration_s < 1


@pytest.mark.parametrize("preset", ["fin", "blue"])
def test_upsweeps_and_knocks_are_no_calls(preset):
    samples = noise(200)
    for at, wave in ((30, unit([40, 80], 1)), (70, unit([45, 70], 0.4)), (110, shot(0)), (150, np.ones(1))):
        add(samples, wave * 10**5, at)
    assert not search(samples, preset).calls


def test_fin_song_is_no_blue_whale():
    samples = noise(600)
    for number, at in enumerate(range(10, 590, 13)):
        add(samples, np.r_[PULSE, np.zeros(2 * RATE), PULSE / 2] * 10 ** ((75 + number) / 20), at)
    assert not search(samples, "blue").calls


def test_pulses_of_two_singers_that_run_together_are_no_blue_whale():
    rng, samples = np.random.default_rng(5), noise(600)
    tail = np.r_[1, 0.005 * rng.normal(size=8 * RATE) * np.exp(-np.arange(8 * RATE) / RATE / 1.2)]
    pulse = np.convolve(unit([23, 17], 1, 1), tail) * 10**4.7
    for at in np.r_[5:590:9, 7:590:13]:
        add(samples, pulse, at + rng.normal(0, 0.2))
    assert len(search(samples, "fin").calls) > 90
    for call_types in ((), ("antarctic",)):
        assert not search(samples, "blue", call_types=call_types).calls


@pytest.mark.parametrize("level_db", [85, 100, 130])
def test_the_score_is_high_for_the_contour_at_any_level_and_low_for_other_shapes(level_db):
    drawn = CallType("x", 30, 120, 0.3, 4, (Contour(1.5, (90, 60, 50)),), min_score=0)

    def score(wave):
        found = search(add(noise(100), wave * 10 ** (level_db / 20), 50), None, types=(drawn,)).calls
        return max((call.score for call in found), default=0)

    own = unit([90, 60, 50], 1.5, 1)
    assert score(own) > 0.7
    assert score(unit([100, 70, 60], 2, 1)) > 0.7
    assert score(np.r_[own, np.zeros(200)] + np.r_[np.zeros(200), own] * 0.7) > 0.6
    assert score(own[::-1]) < 0.3
    assert score(unit([70, 70], 1.5)) < 0.3


def test_a_type_in_the_settings_replaces_the_presets_of_its_name(tmp_path):
    (tmp_path / "a.toml").write_text(
        "[detector.sites.s]\npreset = 'fin'\nsensors.A = 'XX.A..EDH'\n[[detector.sites.s.types]]\n"
        "name = '40-hz'\nlow_hz = 30\nhigh_hz = 90\nmin_duration_s = 0.3\nmax_duration_s = 2\n"
        "contours = { seconds = 1, hz = [40, 80] }\n"
    )
    site = config.load(tmp_path / "a.toml").detector.sites["s"]
    samples = add(
        add(add(noise(), PULSE * 1e5, 50), unit([40, 80], 1) * 1e5, 100), CALLS["40 Hz"][2] * 1e5, 200
    )
    found = search(samples, "fin", types=site.types).calls
    assert [(call.call_type, round(seconds(call))) for call in found] == [("20-hz", 50), ("40-hz", 100)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"contours": [{"seconds": 1, "hz": [400, 800]}]}, "lies outside low_hz to high_hz"),
        ({"max_duration_s": 0.1}, "min_duration_s under max_duration_s"),
        ({"blur_hz": 900}, "300 at most"),
        ({"smoothing": [2, 3]}, "odd numbers"),
    ],
)
def test_a_type_that_cannot_work_is_refused(change, cause):
    kind = {"name": "x", "low_hz": 30, "high_hz": 90, "min_duration_s": 0.3, "max_duration_s": 2}
    kind |= {"contours": [{"seconds": 1, "hz": [40, 80]}]} | change
    with pytest.raises(InputError, match=cause):
        config.load(detector_sites={"s": {"sensors": {"A": ["XX.A..EDH"]}, "types": [kind]}})


def test_types_that_the_sample_rate_cannot_show_are_named():
    assert searchable(PRESETS["fin"], 250) == (PRESETS["fin"], None)
    kept, why = searchable(PRESETS["fin"], 100)
    assert {kind.name for kind in kept} == {"20-hz"}
    assert "40-hz calls need at least" in why
    assert searchable(PRESETS["fin"], 50)[0] == searchable(PRESETS["right"], 250)[0] == ()


def test_a_site_chooses_types_and_limits_all_of_them():
    samples = add(add(noise(), PULSE * 1e5, 100), CALLS["40 Hz"][2] * 1e5, 200)
    for options, found in (({}, [100, 200]), ({"call_types": ("40-HZ",)}, [200]), ({"high_hz": 38}, [100])):
        assert [round(seconds(call)) for call in search(samples, "fin", **options).calls] == found


def test_the_preset_sets_the_band_of_the_density_unless_the_user_does():
    site = {"preset": "fin", "sensors": {"A": ["XX.A..EDH"]}}
    bands = [config.load(detector_sites={"s": site}, calls_low_hz=low).calls for low in (None, 15)]
    assert [(calls.low_hz, calls.high_hz) for calls in bands] == [(12, 100), (15, 100)]
    with pytest.raises(InputError, match="no call type 'z', only 20-hz, 40-hz"):
        config.load(detector_sites={"s": site | {"call_types": ["z"]}})
