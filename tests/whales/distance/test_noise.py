import numpy as np
import pytest

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.whales.distance.noise import read_noise, site_noise
from hydrowatch.whales.distance.sensors import SensorArray

ARRAY = SensorArray(["A", "B", "C"], [(0, 0), (1, 0), (0, 1)])
START = times.parse("2020-01-06")


def read(tmp_path, rows, arrays=None, header="time,sensor,noise_level_db"):
    (tmp_path / "noise.csv").write_text("\n".join([header, *rows]))
    return read_noise(tmp_path / "noise.csv", arrays or {"default": ARRAY})


def test_missing_rows_blank_cells_and_a_roaring_sensor_do_not_listen(tmp_path):
    rows = ["00:00,A,80", "00:00,b,82", "00:00,C,87", "00:10,A,80", "00:10:01,b,", "00:20,A,80", "00:20,b,84"]
    rows += ["00:20,C,110", "00:40,A,70"]
    records = read(tmp_path, [f"2020-01-06T{row}" for row in rows])
    record = site_noise(records, {"default": ARRAY}, "named by the calls")
    works, noise_db, _ = record.listening(ARRAY)
    assert ((record.start_ns - START) // times.MINUTE).tolist() == [0, 10, 20, 40]
    assert works.astype(int).tolist() == [[1, 1, 1], [1, 0, 0], [1, 1, 0], [1, 0, 0]]
    assert noise_db.tolist() == [82, 80, 82, 70]
    assert record.step_at(START + np.array([-1, 0, 29, 30, 49, 50]) * times.MINUTE).tolist() == [
        -1,
        0,
        2,
        -1,
        3,
        -1,
    ]


def test_names_tell_the_site_unless_two_sites_share_them(tmp_path):
    rows = [f"2020-01-06T0{hour}:00,{name},80" for hour in (0, 1) for name in "AZ"]
    assert set(read(tmp_path, rows, {"north": ARRAY, "south": SensorArray(["Z"], [(0, 0)])})) == {
        "north",
        "south",
    }
    with pytest.raises(InputError, match="line 2: the sensor 'A' is at several sites"):
        read(tmp_path, rows, {"north": ARRAY, "south": ARRAY})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        (["2020-01-06T00:00,A,80"], "step of the record is unknown"),
        (["2020-01-06T00:00,A,80", "2020-01-06T00:00,D,80"], "line 3: the sensor 'D' is not in"),
        (
            [
                f"2020-01-06T00:{m:02},{name},80"
                for name, step in (("A", 1), ("B", 5))
                for m in range(0, 60, step)
            ],
            "rows of B are 300 s apart",
        ),
    ],
)
def test_refusals(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, rows)
