import pytest

from tests.runtime.archive import centre as stand_in
from tests.runtime.archive import servers
from tests.runtime.archive.simulated import Archive


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return Archive(tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="session")
def dataselect(archive, tmp_path_factory):
    with servers.dataselect(archive.files, tmp_path_factory.mktemp("dataselect")) as url:
        yield url


@pytest.fixture(autouse=True)
def no_limit_on_requests(monkeypatch):
    monkeypatch.setenv("HYDROWATCH_ARCHIVE_REQUESTS_PER_S", "1000")


@pytest.fixture
def centre(archive, dataselect):
    with stand_in.serving(dataselect, archive.xml.read_bytes()) as server:
        yield server
