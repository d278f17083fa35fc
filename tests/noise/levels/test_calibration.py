import subprocess
import sys
from pathlib import Path

import numpy as np
import obspy
import pytest
from obspy.core import inventory as stationxml

from hydrowatch.core import times
from hydrowatch.core.config.levels import LevelsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.recordings import CorrectedResponses
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.simulate.station import SENSITIVITY, channel_epoch, gain, inventory
from hydrowatch.waveform.epochs import Epoch
from hydrowatch.waveform.responses import Responses
from tests.noise.levels.ocean import (
    CHANNEL,
    START,
    column,
    levels_bench,
    minutes_of,
    noise,
    oracle,
    packets,
    records_of,
    run,
)

COUNTS = noise(3)
RECORDS = records_of(COUNTS)
TRUTH = oracle(COUNTS)["10-40"]


@pytest.mark.parametrize(
    ("unit", "pascals"),
    [
        ("PA", 1),
        ("PASCALS", 1),
        ("hPa", 100),
        ("MBAR", 100),
        ("kPa", 1e3),
        ("uPa", 1e-6),
        ("µPa", 1e-6),
        ("mPa", 1e-3),
    ],
)
def test_any_pressure_unit(unit, pascals):
    minutes = minutes_of(run(RECORDS, channel_epoch(CHANNEL, unit=unit, sensitivity=SENSITIVITY * pascals)))
    np.testing.assert_allclose(column(minutes, "10-40"), TRUTH, atol=0.05)


def test_a_gain_change_within_a_minute_makes_no_step():
    counts, change_ns = COUNTS.copy(), START + 90 * times.SECOND
    counts[22_500:] *= 10
    epochs = (
        channel_epoch(CHANNEL, end_ns=change_ns),
        channel_epoch(CHANNEL, start_ns=change_ns, sensitivity=10 * SENSITIVITY),
    )
    minutes = minutes_of(run(records_of(counts), *epochs))
    for band, levels in oracle(COUNTS).items():
        np.testing.assert_allclose(column(minutes, band), levels, atol=0.3 if band == "1-10" else 0.1)
    assert minutes[1].coverage == 1
    assert minutes[1].calibration == f"{minutes[0].calibration} {minutes[2].calibration}"


def wrong_stage_gain():
    name, channel = channel_epoch(CHANNEL)
    channel.response.response_stages[0].stage_gain *= 2
    return name, channel


def ending_in(unit):
    name, channel = channel_epoch(CHANNEL, flat=True)
    channel.response.instrument_sensitivity.output_units = unit
    return name, channel


@pytest.mark.parametrize(
    ("epochs", "cause"),
    [
        ([channel_epoch("XX.OTHER..EDH")], "not in the inventory"),
        ([channel_epoch(CHANNEL, end_ns=START - times.DAY)], "none of its epochs"),
        ([channel_epoch(CHANNEL, unit="M/S")], "not a pressure unit"),
        ([channel_epoch(CHANNEL, unit="V")], "'V' is not a known pressure unit"),
        ([channel_epoch(CHANNEL, unit="MPA")], "'MPA' is not a known pressure unit"),
        ([channel_epoch(CHANNEL), channel_epoch(CHANNEL, sensitivity=2000)], "overlapping epochs"),
        ([ending_in("V")], "ends in volts"),
        ([ending_in("dB re 1V/uPa")], "in counts per pascal"),
        ([wrong_stage_gain()], "stated sensitivity by +6.0 dB"),
    ],
)
def test_no_level_without_a_trustworthy_response(epochs, cause):
    bench = run(RECORDS, *epochs)
    assert [(minute.quality, minute.levels) for minute in minutes_of(bench)] == [("no-response", {})] * 3
    assert cause in bench.latest(StreamHealth)[0].problem


def test_the_operator_can_settle_a_conflict_in_the_response():
    minutes = minutes_of(run(RECORDS, wrong_stage_gain(), response_conflict="sensitivity"))
    np.testing.assert_allclose(column(minutes, "10-40"), TRUTH, atol=0.05)


def test_of_epochs_that_agree_the_full_response_is_used():
    minutes = minutes_of(
        run(RECORDS, channel_epoch(CHANNEL, flat=True), channel_epoch(CHANNEL), channel_epoch(CHANNEL))
    )
    assert {minute.quality for minute in minutes} == {"ok"}
    np.testing.assert_allclose(column(minutes, "10-40"), TRUTH, atol=0.05)


def use(bench, *epochs):
    bench.context.responses = Responses([inventory(epochs)], LevelsSettings())


def test_a_corrected_response_revises_levels_and_a_missing_one_erases_none():
    bench = run(RECORDS, channel_epoch(CHANNEL, sensitivity=10 * SENSITIVITY))
    np.testing.assert_allclose(column(minutes_of(bench), "10-40"), TRUTH - 20, atol=0.05)
    for epoch in (channel_epoch(CHANNEL), channel_epoch("XX.OTHER..EDH")):
        bench.restart()
        use(bench, epoch)
        bench.feed(packets(RECORDS))
        bench.finish()
        np.testing.assert_allclose(column(minutes_of(bench), "10-40"), TRUTH, atol=0.05)


@pytest.mark.parametrize("ticked", [False, True])
def test_a_response_that_is_corrected_under_a_live_channel_is_reported(ticked):
    bench = levels_bench(live=True)
    bench.feed(packets(RECORDS))
    if ticked:
        bench.wait(1)
    assert bench.latest(CorrectedResponses) == []
    use(bench, channel_epoch(CHANNEL, sensitivity=10 * SENSITIVITY))
    bench.wait(1)
    [corrected] = bench.latest(CorrectedResponses)
    assert {name for name, _, _ in corrected.replaced} == {m.calibration for m in minutes_of(bench)}


def test_fragments_and_wrong_inventories_cost_no_minute():
    """A file that spills over midnight is replayed with the wrong inventory, and then with the right."""
    bench = run(RECORDS[:20] + RECORDS[60:])
    for epoch in (channel_epoch("XX.OTHER..EDH"), channel_epoch(CHANNEL)):
        bench.restart()
        use(bench, epoch)
        bench.feed(packets(RECORDS[20:60] + RECORDS[-5:]))
        bench.finish()
    assert [(minute.quality, minute.coverage) for minute in minutes_of(bench)] == [("ok", 1)] * 3


def test_a_listed_response_is_not_extrapolated():
    name, channel = channel_epoch(CHANNEL)
    hz = np.linspace(8, 45, 38)
    elements = [
        stationxml.response.ResponseListElement(f, abs(g) * 1e6 / SENSITIVITY, 0)
        for f, g in zip(hz, gain(hz), strict=True)
    ]
    stage = stationxml.ResponseListResponseStage(
        1, SENSITIVITY, 10, "Pa", "count", response_list_elements=elements
    )
    channel.response.response_stages = [stage]
    bench = run(RECORDS, (name, channel))
    assert set(minutes_of(bench)[0].levels) == {"10-40"}
    np.testing.assert_allclose(column(minutes_of(bench), "10-40"), TRUTH, atol=0.05)
    assert "8-45 Hz only" in bench.latest(StreamHealth)[0].bands_left_out["70-100"]


def test_live_packets_wait_for_their_response():
    bench = run(RECORDS, channel_epoch("XX.OTHER..EDH"), live=True)
    bench.wait(1)
    bench.restart()
    use(bench, channel_epoch(CHANNEL))
    bench.wait(1)
    np.testing.assert_allclose(column(minutes_of(bench), "10-40"), TRUTH, atol=0.05)
    assert bench.latest(StreamHealth)[0].problem is None


def test_resp_and_dataless_give_the_same_response(tmp_path):
    from obspy.io.xseed import Parser

    dataless = Path(obspy.__file__).parent / "io/xseed/tests/data/dataless.seed.BW_FURT"
    Parser(str(dataless)).write_resp(folder=str(tmp_path))
    at_ns, hz = times.parse("2010-01-01"), np.array([1.0, 10.0])
    a, b = (
        Responses.read([path], LevelsSettings()).epochs("BW.FURT..EHZ", at_ns, at_ns + 1)[0]
        for path in (dataless, tmp_path)
    )
    expected = obspy.read_inventory(dataless).get_response("BW.FURT..EHZ", obspy.UTCDateTime(2010, 1, 1))
    for epoch in (a, b):
        np.testing.assert_allclose(
            epoch.gain(hz), expected.get_evalresp_response_for_frequencies(hz), rtol=1e-4
        )


def test_an_unreadable_inventory_is_named(tmp_path):
    (file := tmp_path / "broken.xml").write_text("<FDSNStationXML")
    with pytest.raises(InputError, match=r"broken\.xml: cannot be read as StationXML"):
        Responses.read([file], LevelsSettings())


def test_a_licence_in_an_inventory_folder_is_passed_over_but_a_broken_inventory_is_not(tmp_path):
    inventory([channel_epoch(CHANNEL)]).write(tmp_path / "station.xml", "STATIONXML")
    for name in ("LICENSE", "licence.txt", "COPYING.html"):
        (tmp_path / name).write_text("Anyone may use these files.\n")
    assert Responses.read([tmp_path], LevelsSettings()).epochs(CHANNEL, START, START + 1)[0].problem is None
    with pytest.raises(InputError, match="LICENSE: cannot be read"):
        Responses.read([tmp_path / "LICENSE"], LevelsSettings())
    (tmp_path / "other.xml").write_text("<FDSNStationXML")
    with pytest.raises(InputError, match=r"other\.xml: cannot be read"):
        Responses.read([tmp_path], LevelsSettings())


@pytest.mark.parametrize("choice", ["refuse", "sensitivity"])
def test_a_sensitivity_stated_in_the_stop_band_rescales_nothing(choice):
    file = Path(obspy.__file__).parent / "core/tests/data/hydrophone_response_PA.xml"
    assert (
        "100 Hz, which its filters do not pass"
        in Epoch.of(obspy.read_inventory(file)[0][0][0], choice).problem
    )


def test_evaluating_a_response_leaves_obspy_whole():
    script = """
import numpy, obspy
from hydrowatch.simulate.station import channel_epoch, inventory
from hydrowatch.waveform.epochs import Epoch
epoch = channel_epoch("XX.A..EDH")
assert Epoch.of(epoch[1], "refuse").problem is None
header = dict(network="XX", station="A", channel="EDH", sampling_rate=250, starttime="2021-01-01")
obspy.Trace(numpy.arange(999.0), header).remove_response(inventory([epoch]), output="DEF")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
