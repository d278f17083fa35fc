"""Who is told what, from made-up results to a real webhook."""

import time

import pytest
from msgspec.structs import replace

from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import Event, Incident
from hydrowatch.core.times import DAY, SECOND, WEEK
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.notifier.addresses import addresses
from hydrowatch.runtime.notifier.service import Courier
from tests.runtime.notifier.receivers import SECRET, Webhook
from tests.web.stored import HOSTILE, NOW, alert, health, store


def incident(channel="A", **fields):
    usual = {
        "id": f"I-{channel}",
        "kind": "ocean",
        "pattern": "shift",
        "status": "raised",
        "direction": "low",
    }
    usual |= {"onset_ns": NOW - 3 * WEEK, "raised_ns": NOW - WEEK, "updated_ns": NOW - DAY}
    usual |= {"band": "10-40", "bands": ["10-40"], "shift_db": -2.0, "shift_u_db": 0.3, "alerts": []}
    return Incident(
        site=channel, channel=channel, channels=[channel], summary=f"{channel} fell.", **usual | fields
    )


def fault(channel="A", pattern="silence", **fields):
    usual = {"id": f"{channel}-{pattern}", "band": "", "kind": "instrument", "raised_ns": time.time_ns()}
    return alert(channel, pattern=pattern, **usual | fields)


def ended(one, status="cleared"):
    return replace(one, status=status, cleared_ns=time.time_ns())


@pytest.fixture
def desk(tmp_path):
    """Store results, give each address a turn, and return the titles that the first of them got."""
    with Database(tmp_path / "a.db", create=True) as database, Webhook() as hook, Webhook() as other:

        def after(*messages):
            store(database, messages)
            before = len(hook)
            for courier in after.couriers:
                courier.turn(Reader(database))
            return hook.titles[before:]

        def notify(**options):
            settings = config.load(**options)
            after.couriers = [
                Courier(a, settings, "http://page", lambda: None) for a in addresses(settings.notify)
            ]

        after.hook, after.other, after.notify = hook, other, notify
        notify(notify_urls=hook.url)
        yield after


def test_an_incident_is_one_message_however_many_alerts_and_updates_it_has(desk):
    bands = [alert("A", id=band, band=band, incident="I-A") for band in ("1-10", "10-40")]
    assert desk(health("A"), incident(), *bands) == ["Ocean change: A"]
    assert desk.hook[0][1] == "A fell.\nIncident I-A.\nhttp://page/incident/I-A"
    assert desk(incident(status="updated", shift_db=-3.0)) == []
    assert desk(ended(incident(), "withdrawn")) == ["Withdrawn, ocean change: A"]
    assert desk() == []


def test_a_renamed_channels_incident_is_not_told_again_but_its_end_is(desk):
    assert desk(health("A"), incident()) == ["Ocean change: A"]
    assert desk(health("B"), ended(incident(), "withdrawn"), incident("B")) == []
    assert desk(ended(incident("B"))) == ["Ended, ocean change: B"]


def test_history_and_maintenance_reach_nobody(desk):
    quiet = [
        incident("imported"),
        *(health("replayed", latency_s=None), incident("replayed")),
        *(health("archive", latency_s=3e7), fault("archive")),
        *(health("live"), incident("live", updated_ns=NOW - 200 * DAY)),
        ended(fault("live", raised_ns=NOW - DAY)),
        *(health("A"), fault(), incident(), Event.of("A", "maintenance", NOW - DAY)),
    ]
    assert desk(*quiet) == []
    assert desk(Event.of("A", "maintenance", NOW - DAY, NOW - SECOND)) == ["Ocean change: A", "Silent: A"]


def test_each_kind_goes_to_its_own_address_and_follows_an_incident_that_changes_kind(desk):
    desk.notify(notify_ocean=desk.hook.url, notify_instrument=desk.other.url)
    assert desk(health("A"), fault(), incident(pattern="early-warning")) == ["Early warning: A"]
    assert desk(incident()) == ["Ocean change: A"]
    assert desk(incident(kind="instrument")) == ["Sensor fault: A"]
    assert desk.other.titles == ["Silent: A", "Sensor fault: A"]


def test_a_fault_that_changes_or_was_missed_is_one_message(desk):
    silence = fault()
    assert desk(health("A"), silence) == ["Silent: A"]
    silence = ended(silence)
    stuck = fault(pattern="stuck", raised_ns=silence.cleared_ns)
    assert desk(silence, stuck) == ["No new data: A"]
    assert desk(ended(stuck)) == ["Ended, no new data: A"]
    assert desk(ended(fault(pattern="late"))) == ["Ended, late: A"]
    assert desk() == []


def test_a_flood_is_one_message_in_which_rare_news_still_shows(desk):
    names = [f"S{number}" for number in range(300)]
    assert desk(*map(health, names), *map(fault, names), fault("S9", "clock")) == ["301 changes"]
    body = desk.hook[0][1]
    assert all(words in body for words in ("Silent (300)", "Clock ahead: S9", "And 281 more"))


@pytest.mark.parametrize(("form", "markup"), [("html", "<img"), ("markdown", "[x](y)")])
def test_a_name_stays_text(desk, form, markup):
    name = HOSTILE + "[x](y)\r\nBcc: <!channel>"
    desk.notify(notify_urls=f"{desk.hook.url}?format={form}")
    (title,) = desk(health(name), fault(name))
    assert not set(title.removeprefix("Silent: ")) & set("<>[]*@&:\r\n")
    assert markup not in desk.hook[0][1]
    assert "\nBcc" not in desk.hook[0][1]


@pytest.mark.parametrize(
    "url", [SECRET, f"https://127.0.0.1/{SECRET}", f"mailto//u:{SECRET}@h", f"no://{SECRET}"]
)
def test_a_mistyped_address_is_named_by_its_place_only(url, caplog, capfd):
    with pytest.raises(InputError, match="address 1") as error:
        addresses(config.load(notify_urls=url).notify)
    assert SECRET not in f"{error.value}{caplog.text}{capfd.readouterr()}"


def test_a_loud_event_is_told_once_it_has_lasted_and_again_if_it_turns_out_to_be_more(desk):
    loud = incident(pattern="loud", direction="high", updated_ns=NOW)
    assert desk(health("A"), loud) == []
    assert desk(loud := replace(loud, confirmed_ns=NOW)) == ["Loud sound: A"]
    limits = [alert("A", id=band, band=band, pattern="limit", confirmed_ns=NOW) for band in ("1-10", "10-40")]
    assert desk(replace(loud, pattern="limit", alerts=["1-10"]), *limits) == ["Limit passed: A"]
    assert desk(replace(loud, pattern="limit", alerts=["1-10", "10-40"])) == ["2 limits passed: A"]


def test_a_surveys_pauses_are_not_told(desk):
    survey = incident(pattern="pulses", direction="high", updated_ns=NOW, confirmed_ns=NOW)
    assert desk(health("A"), survey) == ["Pulses: A"]
    assert desk(replace(survey, status="cleared", cleared_ns=NOW - DAY // 8)) == desk(survey) == []
    assert desk(replace(survey, status="cleared", cleared_ns=NOW - DAY)) == ["Ended, pulses: A"]
