"""A short simulated array from miniSEED on, and its detections through files."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.simulate.array import Scene, strip
from hydrowatch.tables import write_table
from hydrowatch.whales.detector.export import detections_table, raven_table
from hydrowatch.whales.locator.files import DetectionFile
from tests.support import hydrowatch
from tests.whales.review.spells import block
from tests.whales.scoring import frame, play, score


@pytest.mark.parametrize("directional", [True, False])
def test_seven_sensors_with_changing_noise_and_a_survey(tmp_path, directional):
    scene = Scene(seconds=1800, seed=21, directional=directional, density=0.001, rate_hz=400)
    settings = config.load(scene.describe(tmp_path), db=str(tmp_path / "array.db"))
    play(scene, settings)
    figures = score(scene, settings.db)
    assert figures["detected"] > 0.9
    assert figures["localized, of those over 12 dB on enough sensors"] > 0.9
    assert figures["false an hour"] / 2 <= 1  # a rate under 1 an hour takes the benchmark's hours to show
    assert abs(figures["source level bias"]) < 0.6
    assert figures["source level median error"] < 0.8
    assert figures["call cSEL rms error"] < 0.5
    assert figures["exposure windows"] >= 3
    assert figures["exposure largest error"] < 0.5


@pytest.mark.parametrize("name", ["detections.csv", "selections.txt"])
def test_exported_detections_locate_as_the_service_did(small, tmp_path, name):
    _, context, _, chain = small
    table = detections_table(chain.blocks, {})
    write_table(raven_table(table, chain.blocks) if name.endswith("txt") else table, tmp_path / name)
    hydrowatch(
        "calls",
        "locate",
        tmp_path / name,
        "--sensors",
        context.settings.calls.sensors,
        "-o",
        tmp_path / "c.csv",
    )
    found, expected = pd.read_csv(tmp_path / "c.csv"), frame(chain.calls, LocalizedCall)
    columns = [
        "x_m",
        "y_m",
        "source_level_db",
        "noise_level_db",
        "csel_db",
        "uncertainty_m",
        "discrepancy_db",
    ]
    pd.testing.assert_frame_equal(found[columns], expected[columns].astype(float))
    assert expected["csel_db"].notna().any()


def test_the_raven_table_runs_through_duty_cycled_files():
    blocks = [block(0, [7]), block(12, [20.5]), block(24, [3])]
    files = [
        RecordedFile(
            channel="XX.A..EDH", url=f"/r/{n}.wav", start_ns=b.start_ns, end_ns=b.start_ns + 10**11, track=2
        )
        for n, b in enumerate(blocks)
    ]
    table = raven_table(detections_table(blocks, {}), blocks, None, files[::-1])
    shown = table[["Channel", "Begin Time (s)", "Begin File", "File Offset (s)"]].to_numpy().tolist()
    assert shown == [[2, 7, "0.wav", 7], [2, 120.5, "1.wav", 20.5], [2, 203, "2.wav", 3]]
    assert list(raven_table(detections_table(blocks, {}), blocks, None, files[:2])["Begin Time (s)"]) == [
        7,
        3620.5,
        7203,
    ]


def test_the_raven_table_has_ravens_columns(small, data):
    scene, _, _, chain = small
    table = raven_table(detections_table(chain.blocks, {}), chain.blocks, scene.start_ns + 600 * 10**9)
    real = pd.read_csv(data / "raven/EmptyExample.Table.1.selections.txt", sep="\t")
    assert list(table.columns[:7]) == list(real.columns[:7])
    assert list(table["Selection"]) == list(range(1, len(table) + 1))
    assert table["Begin Time (s)"].between(0, 600).all()
    assert set(table["Channel"]) == {1, 2, 3}
    assert set(table["Kind"]) == {"call", "airgun"}
    assert raven_table(detections_table([], {}), []).empty


def locate(tmp_path, text, sensors=None):
    places = strip(5)
    table = pd.DataFrame({"sensor": list("ABCDE"), "x_m": places.real, "y_m": places.imag})
    (table if sensors is None else sensors).to_csv(tmp_path / "sensors.csv", index=False)
    (tmp_path / "heard.csv").write_text(text)
    settings = config.load(calls_sensors=str(tmp_path / "sensors.csv"), locator_sound_speed_m_s=1500)
    return DetectionFile(tmp_path / "heard.csv", settings).calls()


@pytest.mark.parametrize("named", [True, False])
def test_arrival_times_in_a_table(tmp_path, named):
    sources, start = np.array([3000 + 5000j, 9000 + 9000j]), pd.Timestamp("2024-09-01T00:00:00Z")
    ranges = np.abs(sources[:, None] - strip(5))
    table = pd.DataFrame(
        {
            "sensor": list("abcde") * 2,
            "time": start + pd.to_timedelta((ranges / 1500 + np.array([[0], [40]])).ravel(), unit="s"),
            "received_level_db": (160 - 15 * np.log10(ranges) + [0, 0, 0, 0, 2]).ravel(),
        }
    )
    calls = locate(tmp_path, table.assign(**{"call": [1] * 5 + [2] * 5} if named else {}).to_csv(index=False))
    assert (calls["x_m"] + 1j * calls["y_m"]).to_numpy() == pytest.approx(sources, abs=1)
    assert (calls["time"] - start).dt.total_seconds().to_numpy() == pytest.approx([0, 40], abs=0.002)
    assert calls[["source_level_db", "discrepancy_db"]].to_numpy().ravel() == pytest.approx(
        [160, 2, 160, 2], abs=0.01
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sensor,bearing_deg\nA,10\n", "needs a column named time, or one named call"),
        ("call,sensor,bearing_deg\n1,A,10\n1,Z,20\n", "line 3: the sensor 'Z' is not in"),
        ("call,sensor,bearing_deg\n1,A,10\n1,A,20\n", "line 3: the sensor is listed twice"),
        ("call,sensor,bearing_deg\n1,A,400\n", "line 2"),
        (
            "time,sensor\n" + "".join(f"2024-09-01T00:00:00.{n:04}Z,A\n" for n in range(1001)),
            "over 1000 detections",
        ),
    ],
    ids=range(5),
)
def test_unusable_tables_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"heard.csv.*{cause}"):
        locate(tmp_path, text)


def test_a_table_without_rows_gives_no_calls(tmp_path):
    assert locate(tmp_path, "time,sensor,bearing_deg\n").empty


def test_every_message_is_valid_on_the_wire(small):
    *_, chain = small
    for message in chain.detector.results + chain.locator.results:
        assert msgspec.json.decode(msgspec.json.encode(message), type=type(message)) == message
