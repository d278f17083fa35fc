import pandas as pd
import pytest
from typer.testing import CliRunner

import hydrowatch.cli.calls  # noqa: F401
from hydrowatch.cli.app import app
from hydrowatch.core import config, times
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.simulate.calls import demo_calls
from hydrowatch.tables import write_table
from hydrowatch.whales.density.table import density_table
from hydrowatch.whales.distance.calls import read_calls
from tests.support import hydrowatch as run_process
from tests.whales.distance.season import CALLS, START, Season


def run(*arguments):
    done = CliRunner().invoke(app, ["calls", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_density_with_its_report_and_breakdown(tmp_path):
    season = Season(tmp_path, CALLS.assign(site="<b>$x$"))
    output, bins, report = (tmp_path / name for name in ("density.csv", "bins.csv", "report.html"))
    options = [
        "--sensors",
        season.sensors,
        "--window",
        "7d",
        "-o",
        output,
        "--by-slnr",
        bins,
        "--report",
        report,
    ]
    assert "1 ok" in run_process("calls", "density", season.calls, *options).stdout
    header, row = output.read_text().splitlines()
    assert header.startswith("site,window_start,window_end,calls,measured_density,density,lower,upper,")
    assert row.startswith("<b>$x$,2020-08-03T00:00:00Z,2020-08-10T00:00:00Z,")
    totals = pd.read_csv(bins)[["calls", "density"]].sum().tolist()
    assert totals == pytest.approx(pd.read_csv(output).loc[0, ["calls", "density"]].tolist())
    assert report.read_text().count("<figure>") == 5
    assert "<b>$x$" not in report.read_text()


def test_a_saved_model_and_the_store_give_the_same_file(tmp_path):
    season = Season(tmp_path, pd.concat([CALLS, CALLS[:50]]))
    given, model, db = (
        [season.calls, "--sensors", season.sensors],
        tmp_path / "model.json",
        tmp_path / "calls.db",
    )
    assert "50 repeated" in run("density", *given, "-o", tmp_path / "fitted.csv")
    run("fit", *given, "-o", model)
    run("density", *given, "--model", model, "-o", tmp_path / "reused.csv")
    for _ in range(2):
        run("publish", *given, "--db", db)
    with Database(db) as database:
        write_table(density_table(Reader(database).read(CallDensity)), tmp_path / "stored.csv")
    assert len({(tmp_path / f"{name}.csv").read_text() for name in ("fitted", "reused", "stored")}) == 1


def test_the_report_shows_whales_that_move(tmp_path):
    north = CALLS["y_m"] > 10_000
    season = Season(tmp_path, CALLS[(north == (CALLS["time"].dt.day > 6)) | (CALLS.index % 5 == 0)])
    run(
        "density",
        season.calls,
        "--sensors",
        season.sensors,
        "-o",
        tmp_path / "d.csv",
        "--report",
        tmp_path / "r.html",
    )
    assert "The whales moved" in (tmp_path / "r.html").read_text()
    assert "2020-08-08 to 2020-08-09" in (tmp_path / "r.html").read_text()


def test_refusals(tmp_path):
    season = Season(tmp_path, CALLS[:20])
    given = [season.calls, "--sensors", season.sensors, "-o"]
    for arguments, message in [
        (["fit", *given, tmp_path / "model.json"], "fewer than 200 calls"),
        (["density", *given, season.calls], "would be overwritten"),
        (["density", *given, tmp_path / "d.csv", "--window", "1M"], "the window '1M' must be"),
        (["density", *given, tmp_path / "d.csv", "--model", season.calls], "not a model"),
        (["density", season.calls, "-o", tmp_path / "d.csv"], "--sensors"),
    ]:
        with pytest.raises(InputError, match=message):
            run(*arguments)
    assert {path.name for path in tmp_path.iterdir()} == {"calls.csv", "sensors.csv"}


def test_a_file_without_calls_claims_no_zeros(tmp_path):
    season = Season(tmp_path, CALLS[:0], "sensor,x_m,y_m,start,end\nA,0,0,2020-01-06,2020-01-08")
    assert season.density()["status"].tolist() == ["silent", "silent"]
    season = Season(tmp_path, CALLS[:0], "sensor,x_m,y_m\nA,0,0")
    options = ["-o", tmp_path / "d.csv", "--report", tmp_path / "r.html", "--by-slnr", tmp_path / "b.csv"]
    assert "Wrote 0 windows" in run("density", season.calls, "--sensors", season.sensors, *options)


def with_columns(source, target):
    """As an analyst would add them: in the spectrogram's rows only."""
    header, *rows = source.read_text().splitlines()
    added = ["\t100\t200\t150\t80" if "Spectrogram" in row else "\t\t\t\t" for row in rows]
    lines = [header + "\tX (m)\tY (m)\tSource Level (dB)\tNoise Level (dB)", *map(str.__add__, rows, added)]
    target.write_text("\n".join(lines))
    return target


def test_real_raven_tables(data, tmp_path):
    (two_views,), (seconds,) = (list((data / "raven").glob(name)) for name in ("AMAR*", "6767*"))
    calls = read_calls(with_columns(two_views, tmp_path / "views.txt"))
    assert len(calls) == pd.read_csv(two_views, sep="\t", index_col=False)["Selection"].nunique()
    first = calls.iloc[0][["time_ns", "id", "high_hz", "x_m"]].tolist()
    assert first == [times.parse("2019-09-16T06:12:54.041"), "1", 2478, 100]

    path = with_columns(seconds, tmp_path / "seconds.txt")
    assert read_calls(path, START)["time_ns"].iloc[0] == pytest.approx(START + 9_753_681_034, abs=1)
    assert read_calls(path)["time_ns"].iloc[0] == times.parse("2018-10-18T01:38:15.754")
    assert read_calls(with_columns(next((data / "raven").glob("Empty*")), tmp_path / "none.txt"), START).empty


def test_the_demo_calls_give_a_corrected_series(tmp_path):
    calls = demo_calls(tmp_path / "sensors.csv", START, START + 14 * times.DAY)
    settings = config.load(db=str(tmp_path / "demo.db"), calls_sensors=str(tmp_path / "sensors.csv"))
    results = deliver(settings, calls).results
    assert [row.status for row in results if isinstance(row, CallDensity)] == ["ok"] * 14
