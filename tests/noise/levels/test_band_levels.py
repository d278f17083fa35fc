"""``band_levels`` says what it leaves out, and what is wrong with its arguments."""

import numpy as np
import obspy
import pytest

from hydrowatch import HydrowatchError, band_levels
from hydrowatch.simulate import station
from tests.noise.levels.ocean import CHANNEL, noise, oracle
from tests.noise.levels.test_accuracy import as_trace

COUNTS = noise(3)
INVENTORY = station.inventory([station.channel_epoch(CHANNEL)])


def test_a_sensitivity_takes_the_place_of_an_inventory():
    trace = as_trace(COUNTS)
    trace.stats.channel = ""
    table = band_levels(trace, bands="10-40", sensitivity=-170, full_scale=1e-6)
    expected = oracle(COUNTS, lambda hz: 10 ** (-170 / 20) / 1e-6)["10-40"]
    np.testing.assert_allclose(table.spsdl_db, expected, atol=0.1)


def test_bands_and_traces_that_are_left_out_are_named():
    seismometer = as_trace(COUNTS)
    seismometer.stats.channel = "HHZ"
    with pytest.warns(UserWarning, match="left out") as caught:
        table = band_levels(obspy.Stream([as_trace(COUNTS), seismometer]), INVENTORY, ["10-40", (100, 200)])
    assert set(table.band) == {"10-40"}
    assert "XX.SIM..HHZ" in str(caught[0].message)
    assert "band 100-200 is left out: the anti-alias filter" in str(caught[1].message)


def test_samples_in_pascals_are_refused_with_the_likely_cause():
    trace = as_trace(COUNTS)
    trace.data = trace.data / station.SENSITIVITY
    with pytest.raises(HydrowatchError, match="may already be in pascals"):
        band_levels(trace, INVENTORY)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
@pytest.mark.parametrize("fill", ["interpolate", 0])
def test_a_gap_that_obspy_has_filled_gives_the_levels_of_the_gap(fill, dtype):
    stream = obspy.Stream([as_trace(COUNTS[:20_000]), as_trace(COUNTS[26_250:], 26_250)])
    expected = band_levels(stream, INVENTORY)
    for trace in stream:
        trace.data = trace.data.astype(dtype)
    table = band_levels(stream.merge(fill_value=fill).detrend("linear"), INVENTORY)
    np.testing.assert_allclose(table.coverage, expected.coverage, atol=0.002)
    np.testing.assert_allclose(table.spsdl_db, expected.spsdl_db, atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"stream": "day.mseed"}, "ObsPy Stream or Trace"),
        ({"stream": COUNTS}, "ObsPy Stream or Trace"),
        ({"stream": INVENTORY}, "ObsPy Stream or Trace"),
        ({"inventory": None}, "either an inventory or a sensitivity"),
        ({"inventory": INVENTORY[0]}, "ObsPy Inventory or a path"),
        ({"inventory": "absent.xml"}, "absent.xml"),
        ({"inventory": None, "sensitivity": 1800}, "dB re 1 V/µPa"),
        ({"bands": ["40-10"]}, "lower first"),
        ({"bands": ["0.1-10"]}, "below 1 Hz"),
        ({"bands": [None]}, "bands must be a list"),
        ({"bands": []}, "no band"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(HydrowatchError, match=cause):
        band_levels(**{"stream": as_trace(COUNTS), "inventory": INVENTORY} | arguments)
