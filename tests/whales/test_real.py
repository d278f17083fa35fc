"""Real recordings and real bearings."""

import shutil

import pandas as pd
import pytest
import soundfile
from obspy import read, read_inventory

from hydrowatch.core import config, times
from hydrowatch.core.messages.detections import Detections
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.results.store.database import Database
from hydrowatch.waveform import records
from tests.support import hydrowatch
from tests.whales import bowhead
from tests.whales.chain import Chain, search, seconds


def run(recording, inventory, sensors, preset, **options):
    sites = {"real": {"preset": preset, "sensors": sensors}}
    chain = Chain(Context(config.load(inventory=[str(inventory)], detector_sites=sites, **options)))
    data = recording.read_bytes()
    tables = records.by_channel(data, records.scan(data))
    chain.feed([Packet(channel=name, data=records.gather(data, table)) for name, table in tables.items()])
    chain.finish()
    assert not chain.dead
    return chain


def test_the_blue_whale_calls_at_mars_are_found_and_nothing_else(data):
    file, inventory = data / "waveforms/XX.MARS.FDH.mseed", data / "waveforms/XX.MARS.FDH.xml"
    chain = run(file, inventory, {"MARS": ["XX.MARS..FDH"]}, "blue")
    a_call, b_call = (call for block in chain.blocks for call in block.calls)
    assert not any(block.pulses for block in chain.blocks)
    (trace,) = read(file)
    trace.data = trace.data / read_inventory(inventory)[0][0][0].response.instrument_sensitivity.value
    for call, middle_s, hz in ((a_call, 499.5, 82), (b_call, 547.5, 43)):
        start_s = (call.time_ns - times.parse("2015-09-10")) / 1e9
        assert start_s + call.duration_s / 2 == pytest.approx(middle_s, abs=2.5)
        assert 10 < call.duration_s < 16
        assert call.low_hz < hz < call.high_hz
        band = trace.copy().detrend().filter("bandpass", freqmin=call.low_hz, freqmax=call.high_hz, corners=6)
        heard = band.data[int(start_s * 2000) : int((start_s + call.duration_s) * 2000)] * 1e6
        assert (heard**2).mean() == pytest.approx(10 ** ((call.background_db + call.snr_db) / 10), rel=0.2)


CLIPS = {  # The call type, the start and length in seconds, and the band, as the IWC-SORP library gives them.
    "abw_a": ("antarctic", 10, 10, 24, 28),
    "abw_b": ("antarctic", 13, 12, 20, 28),
    "abw_z": ("antarctic", 17, 21, 17, 28),
    "abw_d": ("d", 11, 4, 44, 72),
    "bp_40": ("40-hz", 8, 2, 32, 61),
    "bp_20": ("20-hz", 7, 4, 15, 35),
    # These three have no annotations, and are model-labelled from their spectrograms.
    "MB01": ("song", 39, 12, 40, 46),
    "OC02": ("20-hz", 13, 1.5, 20, 60),
    "SB01": ("upcall", 0.5, 1.5, 80, 240),
}


def test_real_clips_are_found_when_replayed_as_wav(data, tmp_path):
    for hour, name in enumerate(CLIPS):
        (clip,) = (data / "audio/whales").glob(f"{name}*.wav")
        shutil.copyfile(clip, tmp_path / f"clip_20200101_0{hour}0000.wav")
    sites = [
        f"[detector.sites.{name}]\npreset = '{name}'\nsensors.{name} = 'XX.A..HDH'\n"
        for name in ("blue", "fin", "right")
    ]
    (tmp_path / "sites.toml").write_text("".join(sites))
    options = ["--as", "XX.A..HDH", "--sensitivity", "-170", "--config", "sites.toml"]
    hydrowatch("replay", *tmp_path.glob("*.wav"), *options, cwd=tmp_path)
    hydrowatch("export", "detections", "-o", "found.csv", cwd=tmp_path)
    found = pd.read_csv(tmp_path / "found.csv", parse_dates=["time"])
    middle_s = (found["time"] - pd.Timestamp("2020-01-01", tz="UTC")).dt.total_seconds() + found[
        "duration_s"
    ] / 2
    middle_hz = (found["low_hz"] + found["high_hz"]) / 2
    for hour, (name, (kind, start_s, length_s, low_hz, high_hz)) in enumerate(CLIPS.items()):
        inside = (middle_s - 3600 * hour - start_s).between(0, length_s) & middle_hz.between(low_hz, high_hz)
        assert list(found["call_type"][inside]).count(kind) == 1, name


def test_knocking_in_the_north_sea_gives_at_most_30_fin_calls_an_hour_and_no_blue(data):
    sounds = [soundfile.read(file) for file in (data / "audio/soundtrap").glob("*.flac")]
    fin, blue = (sum(len(search(x * 1e8, p, rate).calls) for x, rate in sounds) for p in ("fin", "blue"))
    assert (len(sounds), blue) == (2, 0)
    assert fin * 6 <= 30


def test_a_type_defined_from_one_real_call_finds_the_next(data, tmp_path):
    (clip,) = (data / "audio/whales").glob("SB01*.wav")
    (tmp_path / "marked.txt").write_text(
        "Selection\tView\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\n"
        "1\tSpectrogram 1\t0.5\t2.0\t75\t250\n"
    )
    written = hydrowatch("calls", "define", "up", clip, "marked.txt", "--site", "bay", cwd=tmp_path).stdout
    (tmp_path / "a.toml").write_text("[detector.sites.bay]\nsensors.A = 'XX.A..HDH'\n" + written)
    samples, rate = soundfile.read(clip)
    types = config.load(tmp_path / "a.toml").detector.sites["bay"].types
    found = search(samples * 1e8, None, rate, types=types).calls
    assert [(call.call_type, round(seconds(call))) for call in found] == [("up", 1), ("up", 3)]
    assert not search(samples[::-1] * 1e8, None, rate, types=types).calls


@pytest.mark.parametrize("preset", ["bowhead", "fin", "blue"])
def test_the_mayotte_earthquake_gives_no_localized_call(data, tmp_path, preset):
    file, inventory = (
        data / "waveforms/1T.MAYOBS.2019-06-29T0609.mseed",
        data / "waveforms/1T.MAYOBS.2019-06-29.xml",
    )
    described = read_inventory(inventory, level="channel")
    traces = read(file, headonly=True).select(channel="?DH")
    places = [
        {"sensor": t.stats.station, **described.get_coordinates(t.id, t.stats.starttime)} for t in traces
    ]
    pd.DataFrame(places)[["sensor", "latitude", "longitude"]].to_csv(tmp_path / "sensors.csv", index=False)
    sensors = {trace.stats.station: [trace.id] for trace in traces}
    chain = run(file, inventory, sensors, preset, calls_sensors=str(tmp_path / "sensors.csv"))
    assert len({block.sensor for block in chain.blocks if block.coverage > 0.2}) == 11
    assert not chain.calls


def test_real_bowhead_bearings_locate_and_resist_a_wild_one(data):
    sensors, detections = bowhead.read(data / "bowhead")
    calls = bowhead.locate(sensors, detections)
    assert len(calls) > 0.9 * 5793
    assert calls["residual_deg"][calls["sensors"] > 2].median() < 4
    assert 145 < calls["source_level_db"].median() < 165
    assert bowhead.shifts(sensors, detections[detections["call"] < 3000])[1].median() < 0.5


def test_exposure_counts_the_shots_of_a_real_irregular_survey(data, tmp_path):
    (tmp_path / "hydrowatch.toml").write_text('[detector.sites.geo]\npreset="fin"\nsensors.A="XX.GEO..HDH"\n')
    file = data / "audio/survey/GEO_20200101T000000Z.flac"
    options = "--as", "XX.GEO..HDH", "--sensitivity", -170, "--config", "hydrowatch.toml"
    hydrowatch("replay", file, *options, cwd=tmp_path)
    with Database(tmp_path / "hydrowatch.db") as database:
        shots = sum(len(block.pulses) for block in database.read(Detections))
    assert 0.9 * 137 <= shots <= 140, "about 137 shots can be seen (model-labelled)"
