"""Tables of verdicts, and of other detectors' calls."""

import pandas as pd
import pytest

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.times import HOUR, iso, parse
from hydrowatch.results import detections
from hydrowatch.results.export.messages import as_stored
from hydrowatch.results.export.rates import rates as call_rates
from hydrowatch.results.reader import Reader
from hydrowatch.simulate.song import FinScene
from hydrowatch.whales.review.files import DetectionImport, read_searched, read_verdicts
from tests.support import hydrowatch
from tests.whales.locator.deep_water import SQUARE
from tests.whales.review.spells import START, Station, block

ID = "lone/A/20-hz/20240301T120007.500Z/21"


def written(tmp_path, text, name="t.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def imported(path, spans, name="1", call_types=()):
    rows = list(DetectionImport([path], spans, call_types, None).blocks("lone", "A", "XX.A..EDH"))
    for row in rows:
        row.import_id = name
    return rows


def test_an_import_covers_its_types_in_its_time_until_it_is_undone(tmp_path):
    station = Station(tmp_path / "a.db")
    station.give([block(n, [10, 200]) for n in range(12)])
    own = station.rates()
    table = written(
        tmp_path, f"time,label\n{iso(START + 20 * 10**9)},20 Hz\n{iso(START + 30 * 10**9)},Minke\n"
    )
    station.give(first := imported(table, [(START, START + BLOCK // 2)]))
    found = station.rates().set_index("call_type")
    assert found["detections"].to_dict() == {"20-hz": 24, "minke": 1}
    assert found["effort_hours"].to_dict() == {"20-hz": 1, "minke": 0.0417}
    assert found["corrected_per_hour"].isna().all()
    assert detections.detections(station.reader)["time"][0] == pd.Timestamp(START + 20 * 10**9, tz="UTC")

    empty = written(tmp_path, "time\n")
    station.give(second := imported(empty, [(START + BLOCK // 2, START + HOUR)], "2", ["minke"]))
    assert station.rates().set_index("call_type").loc["minke", ["detections", "effort_hours"]].tolist() == [
        1,
        1,
    ]
    station.give(row.withdrawn() for row in first + second)
    assert station.rates().equals(own)


def test_an_import_leaves_the_counts_of_blocks_from_before_call_types(tmp_path):
    station = Station(tmp_path / "a.db")
    station.give([block(n, [10, 200], searched=None) for n in range(12)])
    table = written(tmp_path, f"time,label\n{iso(START + 30 * 10**9)},minke\n")
    station.give(imported(table, [(START, START + HOUR)]))
    assert station.rates().set_index("call_type")["detections"].to_dict() == {"": 24, "minke": 1}


def test_ravens_selections_are_dated_by_their_files(tmp_path):
    rows = [
        "Selection\tView\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
        "\tBegin File\tFile Offset (s)",
        *(f"1\t{view} 1\t305\t307\t40\t90\ta_20240301_130000.wav\t5" for view in ("Waveform", "Spectrogram")),
    ]
    searched = written(
        tmp_path, "Start,End\n2024-03-01 12:00,2024-03-01 12:05\n2024-03-01 13:00,2024-03-01 13:05\n"
    )
    quiet, loud = imported(written(tmp_path, "\n".join(rows), "s.txt"), read_searched(searched))
    assert (quiet.calls, quiet.call_types) == ([], ["call"])
    assert [(c.time_ns, c.duration_s, c.high_hz) for c in loud.calls] == [
        (parse("2024-03-01 13:00:05"), 2, 90)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time\n2020-01-01 00:00\n", "line 2: the call lies outside the time searched"),
        ("Begin Time (s),End Time (s)\n1,2\n", "give --start"),
        (f"time,low_hz,high_hz\n{iso(START)},30,20\n", "line 2: the call has its low frequency above"),
        (f"time,sensor\n{iso(START)},A\n{iso(START)},B\n", "several sensors"),
        (
            "time,low_hz\n" + "".join(f"{iso(START)},0\n".replace("Z", f".{n:04}Z") for n in range(2001)),
            "over 2000",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_detections_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(written(tmp_path, text), [(START, START + HOUR)])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (f"{ID},maybe", "line 2: the verdict 'maybe' is none of"),
        ("7,true", "line 2: '7' is not a detection's id"),
        (f"{ID},yes\n{ID},TRUE\n{ID},no", "line 4: an earlier line has another verdict"),
        (f"{ID},\n{ID},unsure", "holds no verdict"),
    ],
)
def test_bad_verdicts_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_verdicts(written(tmp_path, f"id,verdict\n{rows}\n"))


def test_the_commands_at_an_array_without_its_settings(tmp_path):
    scene = FinScene(300, places=SQUARE[:4], singers=((3e3 + 7e3j, 21.0),))
    settings, count = scene.write(tmp_path), len(scene.calls)

    def run(*args):
        return hydrowatch(*args, cwd=tmp_path).stdout

    def stored():
        with Reader.open(tmp_path / "hydrowatch.db") as reader:
            return call_rates(reader), pd.concat(as_stored(reader, LocalizedCall), ignore_index=True)

    assert f"Sensor A of sim: {count} calls ({count} 20-hz) in " in run(
        "replay", "data", "--config", settings
    )
    rates, fixes = stored()
    assert list(fixes["call_type"]) == ["20-hz"] * count

    run("export", "detections", "-o", "raven.txt")
    table = pd.read_csv(tmp_path / "raven.txt", sep="\t")
    table.assign(Verdict=["n", "y"] + [""] * (len(table) - 2)).to_csv(
        tmp_path / "raven.txt", sep="\t", index=False
    )
    assert "1 true and 1 false, as picked calls" in run("import", "verdicts", "raven.txt")
    changed, fewer = stored()
    assert (changed["rejected"].sum(), len(fewer)) == (1, count - 1)
    run("import", "undo")
    assert all(now.equals(then) for now, then in zip(stored(), (rates, fixes), strict=True))

    table[table["Sensor"] == "A"][2:].to_csv(tmp_path / "other.txt", sep="\t", index=False)
    period = "--from", iso(scene.start_ns), "--to", iso(scene.start_ns + BLOCK)
    assert "for sensor A of sim" in run(
        "import", "detections", "other.txt", "--as", scene.channels(0)[0], *period
    )
    changed, fewer = stored()
    assert (changed["detections"][0], len(fewer)) == (count - 2, count - 2)
    run("events", "add", scene.channels(1)[0], "exclude", *period)
    assert stored()[1].empty


def test_a_preset_that_the_sample_rate_cannot_show_says_so(tmp_path):
    scene = FinScene(300, places=SQUARE[:1], rate_hz=50)
    replay = hydrowatch("replay", "data", "--config", scene.write(tmp_path), cwd=tmp_path)
    for said in (replay.stderr, hydrowatch("status", cwd=tmp_path).stdout):
        assert "not searched at 50 samples a second: 20-hz calls need at least 53" in said
