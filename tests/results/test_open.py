"""``hydrowatch.open`` gives what was stored and what the exports give, on both databases."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from obspy import UTCDateTime

import hydrowatch
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.calls import CallDensity, LocalizedCall
from hydrowatch.core.times import MINUTE, WEEK, parse
from hydrowatch.results.export.netcdf import write_spectra
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from tests.support import hydrowatch as command
from tests.web.stored import THIS_WEEK, alert, minute, store, weeks, windows

START = parse("2024-03-04")
ONE, TWO = "XX.ONE..EDH", "XX.TWO..EDH"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def location(request, tmp_path_factory):
    sqlite = request.param == "sqlite"
    location = (
        tmp_path_factory.mktemp("open") / "a.db"
        if sqlite
        else request.getfixturevalue("postgres").new_database()
    )
    with Database(location, create=True) as database:
        store(database, [minute(c, START + i * MINUTE, 80.0 + i) for c in (ONE, TWO) for i in range(5)])
        store(database, [minute(ONE, START + 5 * MINUTE, 120.0, quality="clipped")])
        store(database, [*weeks(ONE, 4), *weeks(TWO, 2), alert(ONE), *windows("north", 3)])
        store(
            database,
            [
                alert(TWO, status="withdrawn", cleared_ns=THIS_WEEK),
                Forecast(channel=ONE, band="10-40", week_ns=THIS_WEEK, status="withdrawn", observed_db=1.0),
                CallDensity(
                    site="north",
                    window_start_ns=THIS_WEEK,
                    window_end_ns=THIS_WEEK + WEEK,
                    status="withdrawn",
                ),
                LocalizedCall(site="north", time_ns=START, id="a", retracted=True),
            ],
        )
    return location


@pytest.fixture
def results(location):
    with hydrowatch.open(location) as results:
        yield results


def test_levels_are_selected_by_channel_band_time_and_quality(results):
    found = results.levels(channel="xx.one.--.edh", band="10 to 40 Hz", start="2024-03-04T00:03")
    assert found["spsdl_db"].tolist() == [83, 84]
    assert found["time"][0] == pd.Timestamp("2024-03-04T00:03Z")
    assert results.levels(ONE, unusable=True)["quality"].tolist() == ["ok"] * 5 + ["clipped"]
    assert len(results.levels("XX.*")) == len(results.levels([ONE, TWO])) == 10
    empty = results.levels(end="2000-01-01")
    assert empty.empty
    assert empty.dtypes.equals(found.dtypes)
    assert results.weekly(ONE, period="day", min_coverage=0)["p50"].tolist() == [82]


@pytest.mark.parametrize(
    "end",
    [
        datetime.fromisoformat("2024-03-04T00:02"),
        datetime(2024, 3, 4, 0, 2, tzinfo=UTC).astimezone(timezone(timedelta(hours=-8))),
        pd.Timestamp("2024-03-04 00:02"),
        np.datetime64("2024-03-04T00:02", "ns"),
        UTCDateTime(2024, 3, 4, 0, 2),
    ],
)
def test_every_kind_of_time_is_understood(results, end):
    assert results.levels(ONE, end=end)["spsdl_db"].tolist() == [80, 81]


def test_withdrawn_rows_are_in_no_table(results, location):
    assert results.alerts()["channel"].tolist() == [ONE]
    assert results.alerts(TWO).empty
    assert len(results.forecast(ONE, "10-40")) == len(results.weekly(ONE, "10-40")) == 4
    assert results.density("north")["status"].tolist() == ["ok"] * 3
    with Reader.open(location) as reader:
        assert (reader.count(LocalizedCall), reader.including_withdrawn().count(LocalizedCall)) == (0, 1)
        assert reader.newest(CallDensity) == reader.last(CallDensity, 1) == list(windows("north", 3))[-1:]


def test_tables_and_spectra_equal_the_exports(results, location, tmp_path):
    command("export", "forecast", "--db", location, "-o", tmp_path / "a.parquet")
    exported = pd.read_parquet(tmp_path / "a.parquet").astype({"week": "datetime64[ns]"})
    pd.testing.assert_frame_equal(results.forecast(), exported)
    with Reader.open(location) as reader:
        write_spectra(reader, tmp_path / "a.nc")
    xr.testing.assert_equal(results.spectra(), xr.load_dataset(tmp_path / "a.nc", decode_timedelta=False))
    spectra = results.spectra(TWO, band="5-7", start="2024-03-04T00:04")
    assert spectra.psd.values.tolist() == [[84, 84, 84]]


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda results: results.levels("XX.NONE*"), "no minutes of XX.NONE"),
        (lambda results: results.weekly(band="low"), "'low' is not a band"),
        (lambda results: results.alerts(start="last week"), "'last week' is not a time"),
        (lambda results: results.weekly(period="fortnight"), "not a period"),
        (lambda results: results.levels(start="2024-02-01", end="2024-01-01"), "is before the start"),
        (lambda results: results.spectra(band=63), "nothing from 56.2 to 70.8 Hz"),
        (lambda results: results.spectra(end="2000-01-01"), "no spectra"),
        (lambda _: hydrowatch.open("missing.db"), "no such database"),
    ],
)
def test_a_mistake_is_named(results, ask, cause):
    with pytest.raises(hydrowatch.HydrowatchError, match=cause):
        ask(results)
