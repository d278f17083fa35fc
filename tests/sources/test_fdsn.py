"""What a data centre's 404 for a login means, where the open method then refuses the channel."""

import pytest

from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.download import DownloadError
from hydrowatch.core.times import HOUR
from hydrowatch.sources import fdsn


def records(monkeypatch, takes_logins):
    def download(url, settings, query, login):
        of_queryauth = 401 if takes_logins and not login else 404
        raise DownloadError(url, of_queryauth if url.endswith("queryauth") else 403)

    monkeypatch.setattr(fdsn, "download", download)
    centre = fdsn.DataCentre("http://127.0.0.1", ArchiveSettings(), ("duty", "S3CRET"))
    return list(centre.records("XX.ONE..EDH", 0, HOUR))


def test_a_centre_that_takes_no_logins_has_refused(monkeypatch):
    with pytest.raises(DownloadError) as refusal:
        records(monkeypatch, takes_logins=False)
    assert refusal.value.status == 403


def test_a_centre_that_takes_logins_has_no_data(monkeypatch):
    assert records(monkeypatch, takes_logins=True) == []
