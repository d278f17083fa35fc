"""Work on a packed file grows with its size, and no faster."""

import io
import resource
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest

from hydrowatch.sources import packed


def zipped(items):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in items:
            file.writestr(str(name), data)
    return buffer.getvalue()


def tarred(items):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz", compresslevel=1) as file:
        for name, data in items:
            member = tarfile.TarInfo(str(name))
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class Counting(io.BytesIO):
    count = 0

    def read(self, size=-1):
        self.count += len(data := super().read(size))
        return data


@pytest.mark.parametrize("pack", [tarred, lambda items: zipped([("inner.zip", zipped(items))])])
def test_each_byte_is_read_about_once_in_whatever_order_the_members_lie(pack):
    rng = np.random.default_rng(0)
    items = [(str(name), rng.bytes(40_000)) for name in rng.permutation(60)]
    stream = Counting(pack(items))
    found = {name.rpartition("/")[2]: member.read() for name, member in packed.members(stream, "a")}
    assert found == dict(items)
    assert stream.count < 1.1 * len(stream.getvalue())


@pytest.mark.parametrize("size", [0, 2**24])
def test_zips_of_zips_are_given_up_within_the_caps(tmp_path, size):
    data = zipped([(n, bytes(size)) for n in range(1 if size else 300)])
    for _ in range(2):
        data = zipped([(n, data) for n in range(100)])
    (tmp_path / "a.zip").write_bytes(data)
    script = (
        "from hydrowatch.sources.files import File, read_chunks\n"
        "print([p for chunk in read_chunks(File.local('a.zip')) for p in chunk.problems][-1])"
    )

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True, preexec_fn=capped)
    assert said.startswith("a.zip: given up, as it unpacks to over 1000 times its size")
