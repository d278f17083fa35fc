"""Replays from an S3 server and a Cloud Storage emulator."""

import os

import pytest
import requests

from hydrowatch.core.errors import InputError
from hydrowatch.core.storage import find
from tests.runtime.archive import servers
from tests.runtime.archive.simulated import rows, run
from tests.runtime.sound.clips import differences
from tests.support import hydrowatch


@pytest.fixture(scope="module")
def s3(archive, tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3")) as url:
        for bucket, access in (("open", "public-read"), ("closed", "private")):
            requests.put(f"{url}/{bucket}", headers={"x-amz-acl": access}).raise_for_status()
            for file in archive.files:
                headers = {"x-amz-acl": access, "Content-Type": "application/octet-stream"}
                requests.put(f"{url}/{bucket}/2020/{file.name}", file.read_bytes(), headers=headers)
        yield url


@pytest.fixture
def on_loopback(s3, monkeypatch, tmp_path):
    """Point the clients at the test's servers, and keep them from looking for credentials anywhere."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GCSFS_", "BOTO_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, s3.removeprefix("http://"))
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "absent"))


pytestmark = pytest.mark.usefixtures("on_loopback")


def test_a_public_bucket_is_read_once_and_needs_no_credentials(archive, tmp_path):
    options = ("--inventory", archive.xml, "--db", tmp_path / "a.db")
    assert "from 2 files" in run("replay", "s3://open/2020/XX.ONE*", *options)
    text = run("replay", "s3://open", "--anonymous", *options)
    assert "from 2 files" in text
    assert "Skipped 2" in text
    assert rows(tmp_path / "a.db") == archive.rows
    assert differences(tmp_path / "a.db", archive.rows[5]) == pytest.approx([0] * 5, abs=0.05)
    assert "s3://absent" in run("replay", "s3://absent", "--anonymous", *options, ok=False)


@pytest.mark.parametrize(
    ("url", "count"), [("s3://open/2020/XX.ONE", 2), ("s3://open/20", 4), ("s3://open/2020", 4)]
)
def test_a_prefix_may_end_within_a_name(url, count):
    assert len(find([url], anonymous=True)) == count
    with pytest.raises(InputError, match="no such bucket or object"):
        find(["s3://open/20/"], anonymous=True)


def test_a_private_bucket_needs_credentials(archive, tmp_path, monkeypatch):
    options = ("--inventory", archive.xml, "--db", tmp_path / "a.db")
    assert "failed: s3://closed/2020/XX.ONE" in run(
        "replay", "s3://closed/2020/", "--anonymous", *options, ok=False
    )
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    hydrowatch("replay", "s3://closed/2020/", *options)
    assert rows(tmp_path / "a.db") == archive.rows


def test_audio_from_a_bucket(data, s3, tmp_path):
    files = sorted((data / "audio/soundtrap").iterdir())
    headers = {"x-amz-acl": "public-read", "Content-Type": "application/octet-stream"}
    requests.put(f"{s3}/sound", headers=headers).raise_for_status()
    for file in files:
        requests.put(f"{s3}/sound/{file.name}", file.read_bytes(), headers=headers).raise_for_status()
    options = ("--as", "XX.TRAP..HDH", "--sensitivity", "-172.8", "--anonymous", "--db")
    run("replay", "s3://sound", *options, tmp_path / "a.db")
    run("replay", *files, *options, tmp_path / "local.db")
    assert rows(tmp_path / "a.db") == rows(tmp_path / "local.db") != []


def test_google_cloud_storage(archive, tmp_path, monkeypatch):
    with servers.cloud_storage(tmp_path, "open") as url:
        for file in archive.files:
            query = {"uploadType": "media", "name": f"2020/{file.name}"}
            kind = {"Content-Type": "application/octet-stream"}
            address = f"{url}/upload/storage/v1/b/open/o"
            requests.post(address, file.read_bytes(), params=query, headers=kind).raise_for_status()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
        options = ("--inventory", archive.xml, "--db", tmp_path / "a.db")
        assert "from 2 files" in hydrowatch("replay", "gs://open/2020/XX.ONE", *options).stdout
        run("replay", "gs://open/2020", "--anonymous", *options)
    assert rows(tmp_path / "a.db") == archive.rows
