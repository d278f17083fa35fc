"""What an incident resembles, from shapes with noise, from real whales, and from stored spectra."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import welch

from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.imported import ImportedSpectrum
from hydrowatch.core.messages.incidents import SiteMember
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.times import HOUR, WEEK
from hydrowatch.noise.incidents.resemblance import resembles
from hydrowatch.results.causes import song
from hydrowatch.results.explanation import explain
from hydrowatch.results.reader import Reader
from tests.web.stored import THIS_WEEK, incident, minute, packed, store

HZ = np.arange(1.0, 101)


def hump(centre_hz, octaves):
    return np.exp(-0.5 * (np.log2(HZ / centre_hz) / octaves) ** 2)


@pytest.mark.parametrize(
    ("change_db", "band_hz", "words"),
    [
        (-2 + 0 * HZ, (10, 40), "gain"),
        (15.0 * (HZ == 37), (10, 40), "a new tone at 37 Hz"),
        (-12.0 * (HZ == 60), (40, 70), "the end of a tone at 60 Hz, as mains hum"),
        (6 * hump(20, 0.2), (10, 40), ""),
        (-3 * hump(55, 0.8), (40, 70), ""),
        (3 * np.sign(HZ - 40), (40, 70), ""),
        (6 * hump(80, 0.08), (70, 100), ""),
    ],
)
def test_only_a_gain_and_a_tone_are_named_by_their_shape(change_db, band_hz, words):
    shift_db = 10 * np.log10(np.mean(10 ** (change_db[band_hz[0] : band_hz[1]] / 10)))
    for seed in range(10):
        found = resembles(HZ, change_db + np.random.default_rng(seed).normal(0, 0.15, 100), band_hz, shift_db)
        assert words in found if words else found == ""


@pytest.mark.parametrize(
    ("name", "words"),
    [("bp_20", "The fin"), ("abw_z", "The blue-antarctic"), ("OC02_02_finwhale_20190905T020206Z", "")],
)
def test_real_calls_added_to_the_background_are_named_if_they_lie_in_a_chorus_band(data, name, words):
    """The last clip's calls lie at 28-31 Hz."""
    samples, rate_hz = soundfile.read(data / "audio" / "whales" / f"{name}.wav")
    power = welch(samples, rate_hz, nperseg=rate_hz)[1][1:101]
    change_db = 10 * np.log10(1 + 5 * power / power.max())
    assert (
        song(incident("A", shift_db=change_db[10:40].mean()), change_db, False).partition(" chorus")[0]
        == words
    )


@pytest.mark.parametrize(
    ("during", "before", "words"),
    [
        *((f"{year}-10-15", f"{year}-06-20", "whale song") for year in range(2017, 2023)),
        ("2017-06-15", "2017-05-10", "gain"),
        ("2017-04-01", "2016-04-01", "gain"),
    ],
)
def test_the_whale_seasons_and_the_failing_sensor_of_mars_are_told_apart(data, during, before, words):
    days = pd.read_csv(data / "series" / "MARS_daily_spectrum_5-55Hz.csv", index_col=0).filter(regex=r"^f\d")
    change_db = (days.loc[during:][:28].quantile(0.1) - days.loc[before:][:28].quantile(0.1)).to_numpy()
    shift_db, change_db = change_db[5:35].mean(), np.r_[[np.nan] * 4, change_db]
    shape = resembles(HZ[:55], change_db, (10, 40), shift_db)
    assert words in (shape or song(incident("A", shift_db=shift_db), change_db, coarse=False))


def spectra(channel, first_week, end_week, change_db, seed=0, **more):
    times_ns = range(THIS_WEEK + first_week * WEEK, THIS_WEEK + end_week * WEEK, 3 * HOUR)
    noise = np.random.default_rng([seed, -first_week]).normal(0, 0.4, (len(times_ns), 100))
    rows = zip(times_ns, 95 - 10 * np.log10(HZ) + change_db + noise, strict=True)
    return [minute(channel, time_ns, spectrum=packed(levels), **more) for time_ns, levels in rows]


def test_the_season_and_the_other_hydrophones_are_taken_out_of_a_change(tmp_path):
    whales = 7 * hump(20, 0.2)
    with Reader.open(tmp_path / "a.db", create=True) as reader:
        store(reader.database, spectra("A", -55, -52, whales) + spectra("A", -6, -3, 0))
        store(reader.database, spectra("A", -3, 0, whales - 3))
        found = explain(reader, incident("A", shift_db=-3))
        np.testing.assert_allclose(found.frequencies_hz[1:], HZ[1:])
        np.testing.assert_allclose(found.before_db, whales - 3, atol=0.6)
        np.testing.assert_allclose(found.season_db, -3, atol=0.6)
        assert found.sentence.startswith(
            "Against the same season of earlier years, it resembles a change of gain"
        )
        member = SiteMember(channel="A", site="S", source="table", compared_with=["B"])
        store(reader.database, [*spectra("B", -6, -3, 0, 1), *spectra("B", -3, 0, whales, 1), member])
        sentence = explain(reader, incident("A", shift_db=-3, kind="instrument")).sentence
        assert sentence.startswith("Against the site's other hydrophones, it resembles a change of gain")
        assert "No spectra are stored" in explain(reader, incident("C")).sentence


SURVEY, STORM = 8 * hump(25, 0.8), 3 * np.log10(HZ / 2).clip(0)
SHOT = np.array([1, 2, 10, 80, 120, 100, 12], "<f4").tobytes()
WEEKS_NS = {week: THIS_WEEK + week * WEEK for week in range(-8, 0)}
GALES = [Wind(channel="A", week_ns=at, speeds_m_s=[12 if n >= -3 else 4] * 168) for n, at in WEEKS_NS.items()]
ALLOWED = [
    Forecast(channel="A", band="10-40", week_ns=at, status="scored", wind_db=1) for at in WEEKS_NS.values()
]


@pytest.mark.parametrize(
    ("change_db", "pulses", "facts", "words"),
    [
        (SURVEY, SHOT, [], "in 100% of its minutes against 0% then, and are the likely cause."),
        (SURVEY, b"", [], "dB. Its cause is unknown."),
        (STORM, b"", [], "dB. Its cause is unknown."),
        (STORM, b"", GALES, "from 4.0 to 12.0 m/s, so weather is a likely cause."),
        (STORM, b"", GALES + ALLOWED, "The baseline allowed for the wind. Its cause is unknown."),
        (7 * hump(20, 0.2), b"", GALES, "so whale song is the likely cause."),
    ],
)
def test_a_cause_is_named_only_on_evidence(tmp_path, change_db, pulses, facts, words):
    with Reader.open(tmp_path / "a.db", create=True) as reader:
        minutes = spectra("A", -6, -3, 0, pulses=b"") + spectra("A", -3, 0, change_db, pulses=pulses)
        store(reader.database, minutes + facts)
        sentence = explain(reader, incident("A", shift_db=3)).sentence
    assert sentence.startswith("Against the weeks before, the level rose most from")
    assert sentence.endswith(words)


def test_imported_spectra_are_compared_with_each_other_and_never_with_measured_ones(tmp_path):
    rows = spectra("A", -6, -3, 0) + spectra("A", -3, 0, 7 * hump(20, 0.2))
    imported = [
        ImportedSpectrum(channel="A", time_ns=m.time_ns, bands="millidecade", minutes=60, spectrum=m.spectrum)
        for m in rows
    ]
    with Reader.open(tmp_path / "a.db", create=True) as reader:
        store(reader.database, imported)
        found = explain(reader, incident("A", shift_db=3))
        np.testing.assert_allclose(found.before_db, 7 * hump(20, 0.2), atol=0.6)
        assert "fin chorus index rose" in found.sentence
        store(reader.database, spectra("A", -3, 0, 10))
        assert "No spectra are stored from both" in explain(reader, incident("A", shift_db=3)).sentence
