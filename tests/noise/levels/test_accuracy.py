import numpy as np
import obspy
import pytest
from scipy import fft

import hydrowatch
from hydrowatch.core import spectra
from hydrowatch.simulate import station
from tests.noise.levels.ocean import BANDS, CHANNEL, START, column, minutes_of, noise, oracle, records_of, run


def hard_recording(gain, minutes=59, seed=0):
    """Sloping noise, microseism 60 dB above it, tones, and in minute k a 1 s pulse from second k + 1."""
    rng, count = np.random.default_rng(seed), minutes * 15_000
    hz, seconds = fft.rfftfreq(count, 1 / 250), np.arange(count) / 250
    density = 1e8 * (1 + (10 / np.maximum(hz, 1)) + 1e7 * np.exp(-0.5 * ((hz - 0.2) / 0.05) ** 2))
    pressure = fft.irfft(fft.rfft(rng.standard_normal(count)) * np.sqrt(density * 125), count)
    for tone_hz, rms in ((17.3, 3e5), (50.0, 2e5), (88.8, 1e5)):
        pressure += (
            rms * 2**0.5 * np.sin(2 * np.pi * round(tone_hz * 60 * minutes) / (60 * minutes) * seconds)
        )
    for k in range(min(minutes, 58)):
        pressure[k * 15_000 + (k + 1) * 250 :][:250] += 5e6 * rng.standard_normal(250)
    response = np.append(0, gain(hz[1:]))
    return np.rint(fft.irfft(fft.rfft(pressure) * response, count))


def test_levels_match_the_definition_through_a_real_ims_response(data):
    inventory = obspy.read_inventory(data / "waveforms/IM.H10-H03S.full-response.xml")
    channel = "IM.H10N1..EDH"
    response = inventory.get_response(channel, obspy.UTCDateTime(2020, 1, 6))

    def gain(hz):
        grid = np.geomspace(hz[0], hz[-1], 4000)
        exact = response.get_evalresp_response_for_frequencies(grid, output="DEF") * 1e-6
        return np.interp(hz, grid, np.abs(exact)) * np.exp(
            1j * np.interp(hz, grid, np.unwrap(np.angle(exact)))
        )

    counts = hard_recording(gain)
    minutes = minutes_of(
        run(station.miniseed(channel, START, 250, counts), channel=channel, inventory=inventory)
    )
    assert {minute.quality for minute in minutes} == {"ok"}
    errors = {band: column(minutes, band) - levels for band, levels in oracle(counts, gain).items()}
    print({band: (round(error.mean(), 3), round(np.abs(error).max(), 3)) for band, error in errors.items()})
    assert abs(errors.pop("1-10").mean()) < 0.3
    assert max(np.abs(error).max() for error in errors.values()) < 0.1


@pytest.mark.parametrize("rate", [100, 1000, 2000, 44_100])
def test_any_sample_rate(rate):
    counts = noise(2, rate=rate)
    minutes = minutes_of(
        run(records_of(counts, rate=rate, length=4096), station.channel_epoch(CHANNEL, rate))
    )
    bands = {band: edges for band, edges in BANDS.items() if edges[1] <= 0.4 * rate}
    assert set(minutes[0].levels) == set(bands)
    for band, levels in oracle(counts, rate=rate, bands=bands).items():
        np.testing.assert_allclose(column(minutes, band), levels, atol=0.3 if band == "1-10" else 0.1)
    found = spectra.unpack([minute.spectrum for minute in minutes])
    edges = spectra.band_edges_hz(found.shape[1])[-12:-1]
    expected = oracle(counts, rate=rate, bands={"top": (edges[0], edges[-1])})["top"]
    power = np.average(10 ** (found[:, -11:-1] / 10), axis=1, weights=np.diff(edges))
    np.testing.assert_allclose(10 * np.log10(power), expected, atol=0.1)


def test_decidecade_bands_and_the_spectrum():
    counts = noise(3)
    bench = run(records_of(counts), decidecades=(63, 125))
    minutes = minutes_of(bench)
    expected = oracle(counts, bands={"63": (10**1.75, 10**1.85), "50": (49.5, 50.5)})
    np.testing.assert_allclose(column(minutes, "56.2-70.8"), expected["63"], atol=0.1)
    assert "anti-alias" in bench.results[-1].bands_left_out["112-141"]
    found = np.array([np.frombuffer(minute.spectrum, "<i2") / 100 for minute in minutes])
    assert found.shape == (3, 100)
    np.testing.assert_allclose(found[:, 0], oracle(counts, bands={"1": (1, 1.5)})["1"], atol=1)
    np.testing.assert_allclose(found[:, 49], expected["50"], atol=0.3)


@pytest.mark.parametrize("hz", [20, 25, 31.7, 62.5])
def test_a_pure_tone_is_neither_flat_nor_clipped(hz):
    counts = 1800 * np.sin(2 * np.pi * hz * np.arange(15_000) / 250)
    (minute,) = minutes_of(run(records_of(counts), station.channel_epoch(CHANNEL, flat=True)))
    assert (minute.quality, minute.coverage) == ("sensitivity-only", 1)
    assert minute.levels["10-100"] == pytest.approx(10 * np.log10(0.5e12 / 90), abs=0.01)


@pytest.mark.parametrize("hz", [20.0125, 21.3, 50.0125])
def test_a_loud_tone_stays_out_of_the_lowest_band(hz):
    """It lifts its own band by 35 dB."""
    counts = noise(4) + np.rint(8000 * np.sin(2 * np.pi * hz * np.arange(60_000) / 250))
    minutes = minutes_of(run(records_of(counts)))
    np.testing.assert_allclose(column(minutes, "1-10"), oracle(counts)["1-10"], atol=0.3)


def test_band_levels_refuses_samples_that_are_calibrated_already():
    inventory = station.inventory([station.channel_epoch(CHANNEL)])
    with pytest.raises(hydrowatch.HydrowatchError, match="removed already"):
        hydrowatch.band_levels(as_trace(noise(1)).remove_sensitivity(inventory), inventory)


def as_trace(counts, at=0):
    header = {"network": "XX", "station": "SIM", "channel": "EDH", "sampling_rate": 250}
    return obspy.Trace(
        counts.astype(np.int32), header | {"starttime": obspy.UTCDateTime(ns=START) + at / 250}
    )


def test_band_levels_equals_the_service_on_overlapping_and_masked_traces():
    counts, inventory = noise(80), station.inventory([station.channel_epoch(CHANNEL)])
    service = minutes_of(run(records_of(counts[:20_000]) + records_of(counts[21_000:], 21_000)))
    parts = [
        as_trace(counts[30_000:], 30_000),
        as_trace(counts[:20_000]),
        as_trace(counts[21_000:40_000], 21_000),
    ]
    for stream in (obspy.Stream(parts), obspy.Stream(parts).copy().merge()):
        table = hydrowatch.band_levels(stream, inventory)
        assert list(table)[:6] == ["channel", "time", "band", "spsdl_db", "coverage", "quality"]
        rows = table[table.band == "10-40"]
        assert rows.time.astype("int64").tolist() == [minute.time_ns for minute in service]
        assert rows.coverage.tolist() == [minute.coverage for minute in service]
        np.testing.assert_allclose(rows.spsdl_db, column(service, "10-40"), atol=0.001)


def test_band_levels_names_a_channel_without_a_response():
    with pytest.raises(hydrowatch.HydrowatchError, match=r"XX\.SIM\.\.EDH: no response"):
        hydrowatch.band_levels(
            as_trace(noise(1)), station.inventory([station.channel_epoch("XX.OTHER..EDH")])
        )
