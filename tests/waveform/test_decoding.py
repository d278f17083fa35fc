import json

import numpy as np
import pymseed
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.simulate.station import miniseed
from hydrowatch.waveform import records
from hydrowatch.waveform.frontend import read_records

CHANNEL, START = "XX.SIM..EDH", 1_578_268_800 * 10**9


def decode(data):
    return read_records(data, records.with_samples(records.scan(data))).segments()


def test_fdsn_reference_records_give_their_published_samples(data):
    files = sorted((data / "miniseed/fdsn").glob("*sinusoid*.mseed3"))
    assert len(files) == 9
    for file in files:
        (expected,) = json.loads(file.with_suffix(".json").read_text())
        (segment,) = decode(file.read_bytes())
        np.testing.assert_allclose(segment.samples, expected["Data"], rtol=1e-7, err_msg=file.name)
        assert segment.start_ns == np.datetime64(expected["StartTime"].rstrip("Z"), "ns").astype(int)
        assert segment.rate_hz == pytest.approx(expected["SampleRate"])


def test_every_encoding_and_byte_order_matches_libmseed(data):
    files = [*data.glob("miniseed/*/*.mseed*"), *data.glob("waveforms/*.mseed")]
    assert len(files) > 50
    for file in files:
        content = file.read_bytes()
        table = records.scan(content)
        assert records.unreadable(table) == [], file.name
        theirs = pymseed.MS3Record.from_file(str(file), unpack_data=True)
        for i, expected in zip(range(len(table)), theirs, strict=True):
            assert (table[i]["start_ns"], table[i]["count"]) == (expected.starttime, expected.samplecnt), (
                file.name
            )
            assert table[i]["rate_hz"] == pytest.approx(expected.samprate)
            assert records.channel_of(content, table[i]) == ".".join(pymseed.sourceid2nslc(expected.sourceid))
            if expected.sampletype in ("i", "f", "d"):
                ours = read_records(content, table[i : i + 1]).samples
                np.testing.assert_array_equal(ours, expected.np_datasamples, err_msg=file.name)


@given(
    seed=st.integers(0, 999),
    bits=st.integers(1, 28),
    length=st.sampled_from([256, 4096]),
    version=st.integers(2, 3),
)
def test_shuffled_repeated_and_overlapping_records_give_the_written_samples(seed, bits, length, version):
    rng = np.random.default_rng(seed)
    counts = rng.integers(-(2**bits), 2**bits, 3000) >> rng.integers(0, bits, 3000)
    packets = miniseed(CHANNEL, START, 250, counts[:2000], length, version)
    packets += miniseed(CHANNEL, START + 6 * 10**9, 250, counts[1500:]) + packets[:3]
    (segment,) = decode(b"".join(packets[i] for i in rng.permutation(len(packets))))
    assert segment[:2] == (START, 250)
    np.testing.assert_array_equal(segment.samples, counts)


@pytest.mark.parametrize("version", [2, 3])
def test_no_flipped_bit_in_the_samples_goes_unnoticed(version):
    counts = np.random.default_rng(1).integers(-5000, 5000, 1000)
    record = miniseed(CHANNEL, START, 250, counts, version=version)[0]
    refused = 0
    for bit in range(64 * 8, len(record) * 8):
        damaged = bytearray(record)
        damaged[bit // 8] ^= 1 << bit % 8
        segments = decode(bytes(damaged))
        refused += not segments
        for segment in segments:  # a bit that carries nothing
            np.testing.assert_array_equal(segment.samples, counts[: len(segment.samples)])
    assert refused > 3000


def test_records_after_junk_and_after_a_torn_record_are_found():
    a, b, c, d = miniseed(CHANNEL, START, 250, np.random.default_rng(2).integers(-5000, 5000, 1000))[:4]
    table = records.scan(b"title\n" + a + b[:200] + c + d[:300])
    assert records.unreadable(table) == [
        "6 bytes at offset 0 are not miniSEED",
        "200 bytes at offset 518 are a record cut short",
        "300 bytes at offset 1230 are a record cut short",
    ]
    assert records.with_samples(table)["offset"].tolist() == [6, 718]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("extra", "flags"),
    [
        ({"FDSN": {"Time": {"Quality": 90}, "Flags": {"DigitizerClipping": True}}}, records.CLIPPED),
        ({"FDSN": {"Flags": {"Spikes": False, "AmplifierSaturation": True}}}, records.CLIPPED),
        ({"FDSN": {"Calibration": {"Sequence": [{"Type": "Step", "Steps": 1}]}}}, records.CALIBRATION),
        ({"FDSN": {"Flags": {"DigitizerClipping": False, "Spikes": True}}}, 0),
        ({"FDSN": {"Calibration": {"Sequence": []}, "Time": {"Quality": 90}}}, 0),
        ({"Maker": {"Flags": {"DigitizerClipping": True}, "Calibration": {"Sequence": [{}]}}}, 0),
        ({"Note": 'a "} {', "FDSN": {"Flags": {"DigitizerClipping": True}}}, records.CLIPPED),
    ],
)
def test_clipping_and_calibration_count_alike_in_both_versions(extra, flags, version):
    template = pymseed.MS3Record()
    template.sourceid, template.starttime, template.samprate = "FDSN:XX_SIM__E_D_H", START, 250
    template.reclen, template.formatversion, template.extra = 512, version, json.dumps(extra)
    written = b"".join(template.generate(np.arange(99, dtype=np.int32), "i"))
    assert records.scan(written)["flags"].tolist() == [flags]
