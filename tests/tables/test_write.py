import csv
import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core.errors import InputError
from hydrowatch.tables import Column, read_table, write_table

FRAME = pd.DataFrame(
    {
        "name": ['=HYPERLINK("x")', "a,b\nc"],
        "time": pd.to_datetime(["2020-01-06T01:00:00+01:00", None]),
        "week": [date(2020, 1, 6), date(2020, 1, 13)],
        "level": [-0.1, np.nan],
    }
)


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.TSV", "\t")])
def test_text_stays_text_and_times_are_utc(tmp_path, name, separator):
    assert write_table(iter([FRAME[:0], FRAME[:1], FRAME[1:]]), tmp_path / name) == 2
    with (tmp_path / name).open(newline="") as file:
        assert list(csv.reader(file, delimiter=separator)) == [
            ["name", "time", "week", "level"],
            ['\'=HYPERLINK("x")', "2020-01-06T00:00:00Z", "2020-01-06", "-0.1"],
            ["a,b\nc", "", "2020-01-13", ""],
        ]


def test_json_lines_and_parquet(tmp_path):
    write_table(FRAME, tmp_path / "t.jsonl")
    assert [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()] == [
        {"name": '=HYPERLINK("x")', "time": "2020-01-06T00:00:00Z", "week": "2020-01-06", "level": -0.1},
        {"name": "a,b\nc", "time": None, "week": "2020-01-13", "level": None},
    ]
    write_table([FRAME[:1], FRAME[1:]], tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), FRAME, check_dtype=False)


def test_a_failure_leaves_the_old_file(tmp_path):
    def failing():
        yield FRAME
        raise KeyboardInterrupt

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(failing(), tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"t\.xlsx: the name must end in"):
        write_table(FRAME, tmp_path / "t.xlsx")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"t.csv": "old"}


ROW = st.tuples(
    # A cell whose lines each look like a row is refused, as its quotation mark may be a ditto mark.
    st.text('a=+-@,;"\n ü', min_size=1)
    .map(str.strip)
    .filter(lambda name: name.strip("-") and not ("\n" in name and name.count(",") > 1)),
    st.integers(0, 4 * 10**18),
    st.floats(allow_nan=False, allow_infinity=False),
)


@given(st.lists(ROW, min_size=1, max_size=5), st.sampled_from(["csv", "tsv", "parquet"]))
def test_what_is_written_reads_back_but_for_line_breaks(tmp_path_factory, rows, extension):
    frame = pd.DataFrame(rows, columns=["name", "time", "level"])
    frame["time"] = pd.to_datetime(frame["time"], utc=True)
    path = tmp_path_factory.getbasetemp() / f"round-trip.{extension}"
    write_table(frame, path)
    back = read_table(path, [Column("name", "text"), Column("time", "time"), Column("level")])
    frame["name"] = frame["name"].str.replace("\n", " ")
    assert back.to_dict("list") == frame.to_dict("list")
