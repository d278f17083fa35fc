import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.simulate.station import miniseed
from hydrowatch.sources.files import read_chunks, survey
from hydrowatch.waveform.records import scan

START = times.parse("2020-01-06")
COUNTS = np.random.default_rng(0).integers(-5000, 5000, 30_000)
A, B = miniseed("XX.A..EDH", START, 1, COUNTS), miniseed("XX.B..EDH", START, 1, COUNTS, 4096, version=3)


@given(seed=st.integers(0, 999), size=st.integers(5000, 40_000), shuffle=st.booleans())
def test_every_record_is_read_once_whatever_the_chunks(tmp_path_factory, seed, size, shuffle):
    rng, parts = np.random.default_rng(seed), A + B
    parts = [parts[i] for i in rng.permutation(len(parts))] if shuffle else list(parts)
    parts.insert(rng.integers(len(parts)), b"junk " * int(rng.integers(1, 3000)))
    (file := tmp_path_factory.mktemp("chunks") / "a.mseed").write_bytes(b"".join(parts))
    chunks = list(read_chunks(file, size))
    for channel, written in (("XX.A..EDH", A), ("XX.B..EDH", B)):
        data = b"".join(
            packet.data for chunk in chunks for packet in chunk.packets if packet.channel == channel
        )
        assert sorted(data[row["offset"] :][: row["length"]] for row in scan(data)) == sorted(written)
    assert sum(chunk.size for chunk in chunks) == file.stat().st_size
    assert "a.mseed" in chunks[-1].problems[0]


def test_a_long_shuffled_file_comes_in_time_order(tmp_path):
    (file := tmp_path / "a").write_bytes(b"".join(A[i] for i in np.random.default_rng(1).permutation(len(A))))
    assert b"".join(
        packet.data for chunk in read_chunks(file, 20_000) for packet in chunk.packets
    ) == b"".join(A)


def test_files_come_once_and_in_time_order_through_links_and_loops(tmp_path):
    (tmp_path / "a").write_bytes(A[5])
    (tmp_path / "b").write_bytes(A[0])
    (tmp_path / ".hidden").write_bytes(A[1])
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [file.name for file in survey([tmp_path, tmp_path / "a"])] == ["b", "a"]
    with pytest.raises(InputError, match="none: no such file"):
        survey([tmp_path / "none"])
