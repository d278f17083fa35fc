"""Small files that unfold to gigabytes are refused by name, in a process whose memory and time are capped."""

import resource

import h5netcdf
import numpy as np
import openpyxl
import pandas as pd
import pytest

from hydrowatch.core.errors import InputError
from hydrowatch.sources.audio.curves import read_curve
from tests.support import hydrowatch

GOOD = "time,TOL_63\n2024-01-01T00:00,90\n2024-01-01T01:00,90\n"


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def netcdf(path, **sizes):
    with h5netcdf.File(path, "w") as file:
        file.dimensions = sizes
        grids = {"time": ("time",), "frequency": ("frequency",), "sensitivity": ("frequency",)}
        for name, grid in (grids | {"psd": ("time", "frequency")}).items():
            file.create_variable(name, grid, "f8", chunks=(10,) * len(grid), compression="gzip")


def workbook(path, stray):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["B1"], book.active[stray] = "time", "TOL_63", "x"
    book.save(path)


def test_each_is_named_and_the_good_file_is_imported(tmp_path):
    (folder := tmp_path / "in").mkdir()
    netcdf(folder / "long.nc", time=2 * 10**9, frequency=200)
    netcdf(folder / "large.nc", time=10**6, frequency=10**5)
    netcdf(folder / "chunks.nc", time=2000, frequency=700)
    pd.DataFrame({"time": np.zeros(3_000_000, "M8[s]"), "TOL_63": 90}).to_parquet(folder / "rows.parquet")
    workbook(folder / "far.xlsx", "CQ1048576")
    workbook(folder / "down.xlsx", "D1048576")
    (folder / "z.csv").write_text(GOOD)
    done = hydrowatch(
        "import", "levels", folder, "--as", "C", "--db", tmp_path / "a.db", ok=False, preexec_fn=capped
    )
    for name, cause in {
        "long": "declares",
        "large": "declares",
        "chunks": "declares",
        "rows": "declares",
        "far": "stray cell",
        "down": "stray cell",
    }.items():
        assert any(f"{name}." in line and cause in line for line in done.stderr.splitlines()), done.stderr
    assert "2 levels" in done.stdout


def test_a_curve_that_declares_billions_of_frequencies(tmp_path):
    netcdf(tmp_path / "a.nc", time=10, frequency=2 * 10**12)
    with pytest.raises(InputError, match=r"a\.nc: it declares more"):
        read_curve("a.nc", 1, tmp_path)
