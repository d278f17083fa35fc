import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.storage import File, find
from hydrowatch.simulate.station import miniseed
from hydrowatch.sources.files import in_time_order, read_chunks
from hydrowatch.sources.watch import WatchedFolder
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
    chunks = list(read_chunks(File.local(file), size))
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
        packet.data for chunk in read_chunks(File.local(file), 20_000) for packet in chunk.packets
    ) == b"".join(A)


def test_files_come_once_and_in_time_order_through_links_and_loops(tmp_path):
    (tmp_path / "a").write_bytes(A[5])
    (tmp_path / "b").write_bytes(A[0])
    (tmp_path / ".hidden").write_bytes(A[1])
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [file.name for file in in_time_order(find([tmp_path, tmp_path / "a"]))] == ["b", "a"]
    with pytest.raises(InputError, match="none: no such file"):
        find([tmp_path / "none"])


def zipped(data):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("day/2.gz", gzip.compress(data[5120:]))
        archive.writestr("day/1", data[:5120])
        archive.writestr("__MACOSX/day/._1", b"resource fork")
    return out.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo("./day")).size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def content_and_problems(file):
    chunks = list(read_chunks(File.local(file), 20_000))
    return b"".join(p.data for c in chunks for p in c.packets), [p for c in chunks for p in c.problems]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped, tarred])
def test_packed_files_give_their_records_in_replay_and_in_a_watched_folder(tmp_path, pack):
    (file := tmp_path / "day").write_bytes(pack(b"".join(A)))
    assert content_and_problems(file) == (b"".join(A), [])
    batches, data = WatchedFolder(tmp_path, Settings()).batches({}, Event()), b""
    while messages := next(batches).messages:
        data += b"".join(packet.data for packet in messages)
    assert data == b"".join(A)


def test_a_gzip_file_cut_short_gives_what_it_holds(tmp_path):
    (file := tmp_path / "day.gz").write_bytes(gzip.compress(b"".join(A))[:-2000])
    data, problems = content_and_problems(file)
    assert data == b"".join(A)[: len(data)]
    assert len(data) > 512 * (len(A) - 8)
    assert "day.gz: Compressed file ended" in problems[-1]


def test_a_small_file_that_unpacks_to_gigabytes_is_given_up_in_little_memory(tmp_path):
    (file := tmp_path / "day.gz").write_bytes(gzip.compress(A[0]) + gzip.compress(bytes(2**24)) * 500)
    scan(A[0])  # compiling is not counted
    tracemalloc.start()
    problems = [problem for chunk in read_chunks(File.local(file)) for problem in chunk.problems]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "given up after 256 MiB without a record" in problems[-1]
    assert peak < 2**26
