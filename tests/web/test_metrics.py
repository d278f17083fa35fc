import socket
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.times import DAY, HOUR, WEEK
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.kafka.serve import NAMES
from hydrowatch.web.server import PORTS, monitored
from tests.web.stored import HOSTILE, NOW, THIS_WEEK, alert, health, minute, store, weeks, windows


def get(url, **headers):
    try:
        with urlopen(Request(url, headers=headers), timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def scrape(probe):
    samples = [s for f in text_string_to_metric_families(get(probe.url + "metrics")[1]) for s in f.samples]

    def values(name, by=None, **labels):
        found = [s for s in samples if s.name == f"hydrowatch_{name}" and labels.items() <= s.labels.items()]
        return {s.labels[by]: s.value for s in found} if by else [s.value for s in found]

    return values


def settings(db="unused.db", **options):
    return config.load(db=str(db), **{"http_port": 0} | options)


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return tmp_path / "results.db" if request.param == "sqlite" else request.getfixturevalue("db_url")


def test_waiting_is_alive_but_not_ready_and_a_stalled_loop_is_neither():
    with monitored("levels", settings(http_stall_s=2)) as probe:
        probe.waiting("Kafka is unreachable")
        probe.beat()
        assert get(probe.url + "healthz") == (200, "ok\n")
        assert get(probe.url + "readyz") == (503, "Kafka is unreachable\n")
        probe.ready()
        probe.beat()
        assert get(probe.url + "readyz") == (200, "ok\n")
        time.sleep(2.1)
        assert get(probe.url + "healthz") == get(probe.url + "readyz") == (503, "stalled\n")


def test_counts_use_no_label_from_the_input():
    results = [minute("A", NOW), minute("A", NOW, quality="dead"), DeadLetter.of("x", "y", HOSTILE, b"", NOW)]
    with monitored("levels", settings()) as probe:
        reasons = scrape(probe)("rejects_total", "reason")
        probe.seen(7, results)
        probe.measure_lag("loop", lambda: 41)
        values = scrape(probe)
    assert values("rejects_total", "reason") == reasons | {"dead": 1, "bad-input": 1}
    assert values("results_total", topic="levels.minute") == [2]
    assert (values("inputs_total"), values("lag_messages")) == ([7], [41])


def test_workers_on_one_host_get_ports_of_their_own(monkeypatch):
    assert set(PORTS) >= set(NAMES)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setitem(PORTS, "levels", port)
        with monitored("levels", config.load()) as one, monitored("levels", config.load()) as two:
            assert len({one.url, two.url, f"http://127.0.0.1:{port}/"}) == 3
            assert one.url.startswith("http://127.0.0.1:")
        with pytest.raises(InputError, match=f"port {port}"), monitored("levels", settings(http_port=port)):
            pass


def test_it_answers_to_no_strangers_domain_name():
    with monitored("levels", settings(http_names="proxy.example")) as probe:
        hosts = ("localhost:8470", "[::1]:8470", "proxy.example", "other.example")
        assert [get(probe.url + "healthz", Host=host)[0] for host in hosts] == [200, 200, 200, 400]


def test_gauges_follow_the_database_from_before_it_exists(location):
    with monitored("recorder", settings(location), results=True) as probe:
        assert scrape(probe)("store_up") == [0]
        assert scrape(probe)("store_read_timestamp_seconds") == []
        with Database(location, create=True) as database:
            history = list(weeks(HOSTILE, 4, -2.0))
            coming = Forecast(channel=HOSTILE, band="10-40", week_ns=THIS_WEEK, status="pending")
            minutes = [minute(HOSTILE, NOW - HOUR, 70), minute(HOSTILE, NOW, 81.5, coverage=0.75)]
            others = [minute("dead", NOW, quality="dead"), health("seismometer", skipped=True)]
            store(database, [*history, coming, *minutes, *others, *windows("north", 3)])
            store(database, [health(HOSTILE, data_end_ns=NOW - HOUR), alert(HOSTILE)])
            values = scrape(probe)
            store(database, [alert(HOSTILE, status="cleared", cleared_ns=NOW)])
            assert scrape(probe)("alert_open_timestamp_seconds") == []
    last = [m for m in history if isinstance(m, Forecast) and m.band == "10-40"][-1]
    assert values("alert_open_timestamp_seconds", channel=HOSTILE) == values("store_read_timestamp_seconds")
    assert values("level_db", "channel") == {HOSTILE: 81.5}
    assert values("minute_usable", "channel") == {HOSTILE: 1, "dead": 0}
    assert values("channel_live", "channel") == {HOSTILE: 1, "dead": 0}
    assert values("coverage_ratio", channel=HOSTILE) == [0.75]
    assert values("week_observed_db", band="10-40") == [last.observed_db]
    assert values("week_expected_db", band="10-40") == [last.expected_db]
    assert values("stream_faults_total", reason="gaps") == [3]
    assert values("data_age_seconds", channel=HOSTILE) == [
        pytest.approx(time.time() - NOW / 1e9 + 3600, abs=60)
    ]
    assert values("model_age_seconds", band="1-10") == [pytest.approx(time.time() - THIS_WEEK / 1e9, abs=60)]
    assert values("call_density", bound="estimate") == [list(windows("north", 3))[-1].density]


def test_only_present_alerts_of_live_channels_are_news(tmp_path):
    long_ago = NOW - 200 * DAY
    messages = [
        *(health("live"), alert("live")),
        *(health("ahead", data_end_ns=NOW + 999 * DAY, latency_s=-8e7), alert("ahead")),
        alert("imported"),
        *(health("replayed", latency_s=None), alert("replayed")),
        *(health("archive", latency_s=3e7), alert("archive", kind="instrument", pattern="silence")),
        alert("live", id="met while catching up", updated_ns=long_ago),
        *(health("silent", data_end_ns=long_ago), alert("silent", updated_ns=long_ago - WEEK)),
        alert("silent", id="silence", kind="instrument", pattern="silence", updated_ns=long_ago),
    ]
    with Database(tmp_path / "a.db", create=True) as database:
        store(database, messages)
    with monitored("run", settings(tmp_path / "a.db"), results=True) as probe:
        values = scrape(probe)
    assert set(values("alert_open_timestamp_seconds", "id")) == {
        "id-live",
        "id-ahead",
        "id-silent",
        "silence",
    }
    assert values("open_alerts", "kind", news="no") == {"ocean": 3, "instrument": 1}


def test_labels_are_bounded_and_alerts_get_past_the_bound(tmp_path):
    many = {f"{n}-{n + 1}": 80.0 for n in range(1, 21)}
    with Database(tmp_path / "a.db", create=True) as database:
        store(database, [health("A", latency_s=None), *map(health, "BCDE"), alert("E")])
        store(database, [minute("B", NOW, levels=many)])
    with monitored("run", settings(tmp_path / "a.db", http_metric_channels=2), results=True) as probe:
        values = scrape(probe)
    assert set(values("channel_live", "channel")) == {"B", "C"}
    assert len(values("level_db")) == 16
    assert values("metrics_left_out", "what") == {"channels": 2, "bands": 4, "sites": 0, "alerts": 0}
    assert set(values("alert_open_timestamp_seconds", "channel")) == {"E"}


names = st.sampled_from(["a", "B", "a.b", "é", "'"])


@given(st.dictionaries(st.tuples(names, names, st.integers(0, 4)), st.sampled_from(["scored", "withdrawn"])))
def test_newest_equals_reading_everything(tmp_path_factory, rows):
    expected = {(c, b): week for (c, b, week), status in sorted(rows.items()) if status == "scored"}
    with Database(tmp_path_factory.mktemp("newest") / "a.db", create=True) as database:
        store(database, [Forecast(channel=c, band=b, week_ns=w, status=s) for (c, b, w), s in rows.items()])
        found = Reader(database).newest(Forecast)
        assert {(f.channel, f.band): f.week_ns for f in found} == expected
        own = Reader(database).newest(Forecast, channel="a")
        assert own == [forecast for forecast in found if forecast.channel == "a"]
