"""Summaries must hold what pandas and numpy find in the minutes, however those arrived."""

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sql
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrowatch.core.messages.corrections import RemovedMinutes
from hydrowatch.core.spectra import pack
from hydrowatch.core.times import DAY, HOUR, MINUTE, parse
from hydrowatch.figures import spectra as charts
from hydrowatch.figures.levels import levels_chart
from hydrowatch.results.fleet import read_channels
from hydrowatch.results.minutes import extent, read_distribution, read_levels, read_spectra
from hydrowatch.results.reader import Reader
from hydrowatch.results.spectra import percentiles
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import summaries
from tests.web.stored import minute, store, weeks

START = parse("2024-01-01")


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "a.db", create=True) as database:
        yield database


def scattered(count, days, seed=0):
    """Minutes in bunches, some of them clipped. The spectrum's three bands are the level, 1 and 2 dB more."""
    rng = np.random.default_rng(seed)
    places = np.unique(
        rng.integers(0, days * 1440, count // 20)[:, None] + rng.integers(0, 90, (count // 20, 20))
    )
    levels, clipped = (80 + rng.exponential(4, len(places))).round(2), rng.random(len(places)) < 0.1
    return [
        minute("A", START + place * MINUTE, level, spectrum=pack(level + np.arange(3)), quality=quality)
        for place, level, quality in zip(
            places, levels.tolist(), np.where(clipped, "clipped", "ok").tolist(), strict=True
        )
    ]


def check(database, minutes, start_ns, end_ns):
    reader = Reader(database).between(start_ns, end_ns)
    found = read_levels(reader, "A", "10-40")
    table = pd.DataFrame(
        [(m.time_ns, m.levels["10-40"], m.quality) for m in minutes], columns=["t", "db", "q"]
    )
    table = table[table.t.between(start_ns, end_ns, "left")].assign(db=lambda t: t.db.where(t.q == "ok"))
    groups = table.sort_values("t").groupby(table.t // found.step_ns * found.step_ns)
    assert found.times_ns.tolist() == list(groups.groups)
    assert found.qualities == [group.q.value_counts().to_dict() for _, group in groups]
    expected = np.column_stack([groups.db.quantile(q) for q in (0, 0.1, 0.5, 0.9, 1)])
    np.testing.assert_allclose(found.values[:, :5], expected, atol=0.001)
    loudest = [group.t[group.db.idxmax()] for _, group in groups if group.db.notna().any()]
    np.testing.assert_allclose(found.values[found.usable > 0, 5], loudest, rtol=1e-15)
    if loudest:
        mean = 10 * np.log10(groups.db.agg(lambda db: (10 ** (db / 10)).mean()))
        np.testing.assert_allclose(read_spectra(reader, "A", "mean").values[:, 1], mean + 1, atol=0.006)
        np.testing.assert_allclose(
            read_spectra(reader, "A", "max").values[:, 2], expected[:, 4] + 2, atol=0.006
        )
        counts, _ = read_distribution(reader, "A")
        assert counts.counts.sum() == 3 * table.db.count()
        np.testing.assert_allclose(
            counts.percentiles([1, 90])[:, 0], table.db.quantile([0.01, 0.9]), atol=0.051
        )


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([1, 20, 150]), st.integers(1, 12), st.booleans())
def test_any_period_equals_its_minutes_whatever_their_order_and_revisions(
    tmp_path_factory, seed, days, parts, mixed
):
    rng, minutes = np.random.default_rng(seed), scattered(600, days, seed)
    for one in minutes:
        one.revision = 5
    outdated = [minute("A", one.time_ns, 140.0, revision=1) for one in minutes[::7]]
    arrivals = sorted(outdated + minutes, key=lambda one: rng.random() if mixed else one.time_ns)
    with Database(tmp_path_factory.mktemp("db") / "a.db", create=True) as database:
        for batch in np.array_split(np.arange(len(arrivals)), parts):
            store(database, [arrivals[i] for i in batch])
        check(database, minutes, START - DAY, START + (days + 1) * DAY)
        check(
            database, minutes, *(START + MINUTE * np.sort(rng.choice(days * 1440, 2, replace=False))).tolist()
        )


def test_summaries_follow_a_revision_and_outlive_pruned_minutes(db_url):
    minutes = scattered(3000, 100)
    with Database(db_url, create=True) as database:
        store(database, minutes)
        minutes[50] = minute("A", minutes[50].time_ns, 130.0, spectrum=pack([130, 131, 132]), revision=1)
        store(database, [minutes[50]])
        with database.transaction() as connection:
            connection.execute(sql.text(f"DELETE FROM minutes WHERE time_ns < {START + 40 * DAY}"))
        for end_ns in (START + 40 * DAY, START + 101 * DAY):
            check(database, minutes, START, end_ns)
        assert extent(Reader(database), "A")[0] == minutes[0].time_ns // HOUR * HOUR
        close = Reader(database).between(minutes[50].time_ns - MINUTE, minutes[50].time_ns + MINUTE)
        assert read_levels(close, "A", "10-40").values[:, 4].max() == 130


def test_no_summary_outlives_the_removal_of_a_channels_last_minutes(db_url):
    first, last = minute("A", START + 2 * DAY + HOUR), minute("A", START + 100 * DAY)
    with Database(db_url, create=True) as database:
        store(database, [first, last])
        span = {"start_ns": first.time_ns, "end_ns": last.time_ns + MINUTE}
        store(database, [RemovedMinutes(channel="A", removed_ns=1, revision=1, **span)])
        assert database.rows(sql.select(summaries)) == []


def test_the_upgrade_fills_the_summaries(db_url):
    everything = sql.select(summaries).order_by(*summaries.primary_key)
    with Database(db_url, create=True) as database:
        store(database, scattered(1000, 70))
        kept_up = database.rows(everything)
        with database.transaction() as connection:
            summaries.drop(connection)
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0001'")
    with Database(db_url) as database:
        assert database.rows(everything) == kept_up != []


def test_work_does_not_grow_with_history(database):
    """Counted in steps of SQLite's virtual machine."""

    def work(days):
        store(database, [minute("A", START + i * MINUTE) for i in range(days * 1440)])
        store(database, weeks("A", 10 * days))
        steps = []
        with database.transaction() as connection:  # the pool's only one
            connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        done = [0]
        for read in (
            lambda: read_channels(Reader(database), 21),
            lambda: read_channels(Reader(database), 21, channel="A"),
            lambda: read_levels(Reader(database).between(START, START + 99 * DAY), "A", "10-40"),
        ):
            read()
            done.append(len(steps))
        return np.diff(done)

    short, long = work(4), work(20)
    assert short.all()
    assert (long < 1.5 * short).all(), (short, long)


def test_percentiles_are_numpys():
    spectra = np.random.default_rng(0).normal(80, 5, (9, 30))
    spectra[::3, 20:] = np.nan
    np.testing.assert_allclose(
        percentiles(spectra, [1, 10, 90]), np.nanpercentile(spectra, [1, 10, 90], axis=0)
    )


def test_a_narrow_tone_keeps_its_time_and_level_and_bad_minutes_are_blank(database):
    plain = np.full(2000, 60.0)
    tone = np.where(np.arange(2000) == 1500, 95, plain)  # a millidecade at 5.07 kHz
    kinds = {0: (plain, "ok"), 1: (tone, "ok"), 3: (tone, "clipped"), 4: (plain, "ok")}
    store(
        database,
        [minute("A", START + i * MINUTE, spectrum=pack(s), quality=q) for i, (s, q) in kinds.items()],
    )
    found = read_spectra(Reader(database).between(START, START + 5 * MINUTE), "A", "mean")
    image = charts.spectrogram(found, "mean", 750, (0, np.inf))
    row = image.edges_hz.searchsorted(5070) - 1
    expected = [[60, 60, np.nan, np.nan, 60], [60, 95, np.nan, np.nan, 60]]
    np.testing.assert_allclose(image.cells.T[[row - 1, row]], expected, atol=1e-3)
    assert charts.spectrogram_chart(image, found, "mean").traces[0]["zmax"] == pytest.approx(95)


def test_gaps_and_unusable_time_are_marked_up_to_the_edges(database):
    times = range(START + DAY + 30 * MINUTE, START + 2 * DAY, MINUTE)
    store(
        database, [minute("A", t, quality="clipped" if 100 <= i < 160 else "ok") for i, t in enumerate(times)]
    )
    chart = levels_chart(read_levels(Reader(database).between(START, START + 5 * DAY), "A", "10-40"))
    assert {trace["name"]: trace["text"][::3] for trace in chart.traces if "text" in trace} == {
        "no data": ["1,440 min missing", "4,320 min missing"],
        "some missing": ["30 min missing"],
        "unusable": ["60 min clipped"],
    }
