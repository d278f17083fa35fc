"""Each recipient gets each message once, whatever the others do, and in a form that it can use."""

import ssl
import subprocess
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests

from hydrowatch.core import config
from hydrowatch.results.notifications import read_failing
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.notifier import service
from hydrowatch.runtime.notifier.addresses import addresses
from hydrowatch.runtime.notifier.news import Notice
from hydrowatch.web.server import monitored
from tests.runtime.notifier.receivers import SECRET, Mailbox, Webhook

NEWS = [Notice("Silent", "first", "Text."), Notice("Ocean change", "second", "Text.")]


def courier(url, reader):
    settings = config.load(notify_urls=url)
    made = service.Courier(addresses(settings.notify)[0], settings, "http://page", lambda: None)
    made._load(reader.database)
    return made


def send(url, notice=NEWS[0]):
    addresses(config.load(notify_urls=url).notify)[0].recipients[0].send(notice)


@pytest.mark.parametrize("field", [",", "&cc=", "&bcc="])
def test_a_refused_recipient_holds_up_nobody_and_is_shown(field, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "_POLL_S", 0.01)
    with Mailbox() as mail, Reader.open(tmp_path / "a.db", create=True) as reader:
        mail.refused, url = {"left@example.org"}, f"{mail.url}{field}left@example.org"
        first = courier(url, reader)
        first.outbox.waiting += NEWS
        while not (failing := read_failing(reader)):
            first.turn(reader)
        assert mail.titles == ["Silent: first", "Ocean change: second"]
        assert sorted(mail.delivered) == ["a@example.org"] * 2 + ["b@example.org"] * 2
        assert len(failing) == 1
        assert "address 1 (mailto), recipient 3 did not take" in failing[0]
        assert SECRET not in failing[0]
        with monitored("run", config.load(db=str(tmp_path / "a.db"), http_port=0), results=True) as probe:
            assert "recipient 3 did not take" in requests.get(probe.url, timeout=60).text
        mail.refused.clear()
        courier(url, reader).turn(reader)  # as after a restart
        assert mail.delivered[4:] == ["left@example.org"] * 2
        assert read_failing(reader) == []


def test_a_webhook_that_takes_five_seconds_gets_its_message_and_its_query():
    with Webhook() as hook:
        hook.delay_s = 5
        send(f"{hook.url}?token=a%2Bb&Sig=1&-format=x&verify=no")
    assert hook.titles == ["Silent: first"]
    assert dict(parse_qsl(urlsplit(hook.path).query)) == {"token": "a+b", "Sig": "1", "format": "x"}


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_teams_gets_a_link_that_works_and_text_that_stays_text(tmp_path):
    key, link = tmp_path / "key.pem", "http://my-page.example.org/station/minutes?channel=XX.A_1..HDH"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=x", "-keyout", key, "-out", key]
    subprocess.run(["openssl", *request], check=True, capture_output=True)
    hook = Webhook()
    hook.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    hook.tls.load_cert_chain(key)
    with hook:
        send(
            f"workflows://127.0.0.1:{hook.port}/abc/def?verify=no",
            Notice("Silent", "", f"[a](b) *c*\n{link}"),
        )
    text, last = hook.sent["attachments"][0]["content"]["body"][-1]["text"].split("\n\n")
    assert text == r"\[a\]\(b\) \*c\*"
    assert last == f"[Open in hydrowatch]({link})"
