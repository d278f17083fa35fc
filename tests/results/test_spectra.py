import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hydrowatch.core.errors import InputError
from hydrowatch.core.times import DAY, MINUTE, parse
from hydrowatch.results.export.netcdf import write_spectra
from hydrowatch.results.export.spectra import spectra_frames
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.tables import write_table
from tests.web.stored import minute, packed, store

START = parse("2024-03-01T23:58:00Z")


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "a.db", create=True) as database:
        yield database


def test_xarray_reads_levels_effort_and_flags(database, tmp_path):
    qualities = ["ok", "sensitivity-only", "low-coverage", "clipped"]
    store(database, [minute("A", START + i * MINUTE, 80.25 + i, quality=q) for i, q in enumerate(qualities)])
    store(database, [minute("A", START + DAY, spectrum=packed([70, 71]), coverage=0.5)])
    store(database, [minute("A", START + 2 * DAY, spectrum=b"", quality="no-response"), minute("B", START)])
    assert sum(write_spectra(Reader(database, ["A"]), tmp_path / "a.nc").values()) == 6
    found = xr.load_dataset(tmp_path / "a.nc", decode_timedelta=False)
    assert found.psd.dims == found.quality_flag.dims == ("time", "frequency")
    assert found.time[2] == np.datetime64("2024-03-02T00:00")
    assert found.frequency.values.tolist() == list(range(1, 21))
    np.testing.assert_array_equal(found.psd.sel(frequency=2), [80.25, 81.25, 82.25, 83.25, 71, np.nan])
    assert found.quality_flag.dtype == np.int8
    assert found.quality_flag.sel(frequency=2).values.tolist() == [1, 2, 3, 4, 1, 4]
    assert found.quality_flag.sel(frequency=3).values.tolist() == [1, 2, 3, 4, 4, 4]
    assert found.effort.values[:5].tolist() == [60, 60, 60, 60, 30]
    assert found.Conventions == "CF-1.6, ACDD-1.3"


def test_millidecades_hold_the_power_of_the_bands_under_them(database, tmp_path):
    levels = np.random.default_rng(1).normal(60, 8, (300, 2000)).round(2)
    store(database, [minute("A", START + i * MINUTE, spectrum=packed(row)) for i, row in enumerate(levels)])
    write_spectra(Reader(database), tmp_path / "a.nc")
    found = xr.load_dataset(tmp_path / "a.nc", decode_timedelta=False)
    np.testing.assert_allclose(found.frequency[432:436], [433, 434, 435.01, 436.01], atol=0.011)
    low, high = found.frequency_bounds.values.T[:, :, None]
    assert found.frequency_bounds[:2].values.tolist() == [[1, 1.5], [1.5, 2.5]]
    np.testing.assert_allclose(high[440:] / low[440:], 10**0.001)
    hz = np.arange(1, 2001)
    overlap = (np.minimum(high, hz + 0.5) - np.maximum(low, hz - 0.5)).clip(0) / (high - low)
    np.testing.assert_allclose(found.psd, 10 * np.log10(10 ** (levels / 10) @ overlap.T), atol=1e-3)


def test_several_channels_share_a_file_or_get_one_a_day_each(database, tmp_path):
    store(database, [minute("A", START + i * MINUTE, 70) for i in range(4)] + [minute("../B", START, 90)])
    assert (
        sum(write_spectra(Reader(database).between(START, START + 2 * MINUTE), tmp_path / "all.nc").values())
        == 3
    )
    both = xr.load_dataset(tmp_path / "all.nc", decode_timedelta=False)
    np.testing.assert_array_equal(both.psd.sel(channel=["A", "../B"], frequency=5), [[70, 70], [90, np.nan]])
    assert both.effort.sel(channel="../B").values.tolist() == [60, 0]
    assert sum(write_spectra(Reader(database), tmp_path / "days" / "{channel}_{date}.nc").values()) == 5
    names = sorted(path.name for path in (tmp_path / "days").iterdir())
    assert names == ["A_20240301.nc", "A_20240302.nc", "_._B_20240301.nc"]


def test_nothing_to_write_is_an_error_and_no_file(database, tmp_path):
    with pytest.raises(InputError, match="no spectra"):
        write_spectra(Reader(database), tmp_path / "a.nc")
    assert not (tmp_path / "a.nc").exists()


@pytest.mark.parametrize("unusable", [False, True])
def test_parquet_has_a_row_for_each_minute_and_frequency(database, tmp_path, unusable):
    store(database, [minute("A", START + i * MINUTE, spectrum=packed([70.01, i / 100])) for i in range(1200)])
    store(database, [minute("B", START, spectrum=packed([99]), quality="clipped")])
    write_table(
        spectra_frames(Reader(database).between(START, START + DAY), unusable), tmp_path / "a.parquet"
    )
    found = pd.read_parquet(tmp_path / "a.parquet")
    assert len(found) == 2400 + unusable
    last = ["A", pd.Timestamp(START + 1199 * MINUTE, tz="UTC"), 2, 11.99, 1.0, "ok"]
    assert found.iloc[2399].tolist() == last
