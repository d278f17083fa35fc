"""Fill the tables of 0.3.0 from what earlier releases stored, so that every fact is in a table.

The services' state is left as it is. It names no version, so the runner rebuilds it from the tables.
"""

import json
import logging
from collections import defaultdict
from typing import Any

import msgspec
from alembic import op
from sqlalchemy import MetaData, Table, inspect, text

from hydrowatch.core.messages.levels import EARLIER_IMPORT
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.times import HOUR, MINUTE, WEEK, week_start
from hydrowatch.results.store.migrations.saved_state import weeks_in_page
from hydrowatch.results.store.recorder import record
from hydrowatch.results.store.summaries import summarize

revision = "0009"
down_revision = "0007"

_BLOCK = 5 * MINUTE


def upgrade() -> None:
    _audio_starts()
    # The table of recordings replaces this state, so files are read once more.
    op.execute("DELETE FROM state WHERE service = 'archive' OR (service = 'ingest' AND name LIKE 'audio %')")
    _imported_weeks()
    _imported_levels()
    _accepts()
    if inspect(op.get_bind()).has_table("placements"):  # 0.1.0 had neither positions nor effort.
        _positions()
        _call_counts()
    _earlier_alerts()
    _pruned_weeks()
    _summaries()
    _located_calls()
    _note_what_was_known()


def _audio_starts() -> None:
    """Of each audio file, 0.2.0 kept only its start, under a digest of its channel and its URL."""
    jobs = op.get_bind().scalars(text("SELECT value FROM state WHERE service = 'archive' AND key = 'jobs'"))
    rows = {
        name: RecordedFile(channel=channel, id=name, start_ns=start_ns, end_ns=0, revision=1)
        for job in map(msgspec.msgpack.decode, jobs.all())
        for starts_ns in job[8:9]
        for name, start_ns in starts_ns.items()
        for channel in job[6]
    }
    record(op.get_bind(), list(rows.values()))


def _imported_weeks() -> None:
    """The state also has the weeks that a measured one covers, but on Kafka it is not in the database."""
    weekly, table, run = _table("weekly"), _table("imported_weeks"), op.get_bind().execute
    for channel in op.get_bind().scalars(text("SELECT DISTINCT channel FROM weekly")).all():
        weeks = {}
        for row in (row._asdict() for row in run(weekly.select().filter_by(channel=channel))):
            if not row["calibrations"] and row["status"] == "thin" and row["provisional_p10"] is not None:
                row |= {
                    "status": "imported",
                    "p10": row["provisional_p10"],
                    "provisional_p10": None,
                    "reason": "",
                }
            if not row["calibrations"] and row["status"] == "imported":
                weeks[row["band"], row["week_ns"]] = row
        pages = (
            "SELECT value FROM state WHERE service = 'percentiles' AND key = :key AND name LIKE 'imported/%'"
        )
        for (page,) in run(text(pages), {"key": channel}):
            for week in weeks_in_page(page):
                weeks[week.band, week.week_ns] = {name: getattr(week, name) for name in weekly.c.keys()}  # noqa: SIM118
        if weeks:
            run(table.insert(), [row | {"import_id": EARLIER_IMPORT} for row in weeks.values()])
    op.execute(
        "INSERT INTO imports (revision, id, kind, files, imported_ns) "
        f"SELECT 0, '{EARLIER_IMPORT}', 'weekly', '[]', 0 WHERE EXISTS (SELECT 1 FROM imported_weeks)"
    )


def _imported_levels() -> None:
    """The rows of one file have one revision, which is the microsecond of their import."""
    op.execute("UPDATE imported_levels SET import_id = 'earlier-' || revision")
    files = op.get_bind().execute(
        text("SELECT import_id, revision, min(file) FROM imported_levels GROUP BY 1, 2")
    )
    entries = [
        {"revision": at, "id": name, "kind": "levels", "files": [file], "imported_ns": min(at * 1000, 2**62)}
        for name, at, file in files
    ]
    op.bulk_insert(_table("imports"), entries)


def _accepts() -> None:
    """An accept gets the series of its alert, which may since have been withdrawn."""
    of_alert = "(SELECT {} FROM alerts WHERE id = alert_id)"
    op.execute(
        f"UPDATE accepts SET band = {of_alert.format('band')}, direction = {of_alert.format('direction')}, "
        f"as_of_ns = CASE WHEN as_of_ns = 0 THEN {of_alert.format('raised_ns')} ELSE as_of_ns END "
        "WHERE alert_id IN (SELECT id FROM alerts)"
    )


def _positions() -> None:
    """Join the placements to the positions. A channel's one position so far is its latest."""
    op.execute("UPDATE positions SET time_ns = 1")
    op.execute(
        "INSERT INTO positions (revision, channel, calibration, time_ns, latitude, longitude, depth_m) "
        "SELECT 1, channel, calibration, 0, latitude, longitude, depth_m FROM placements"
    )
    op.drop_table("placements")


def _earlier_alerts() -> None:
    """Note the announced ids. The findings get rough sizes, which serve until they are judged again."""
    op.execute(
        "UPDATE findings SET mean_db = shift_db, peak_db = shift_db, "
        f"last_ns = CASE WHEN updated_ns - {WEEK} > onset_ns THEN updated_ns - {WEEK} ELSE onset_ns END"
    )
    op.execute(
        "INSERT INTO earlier_alerts "
        "(revision, id, channel, band, direction, incident, site, onset_ns, updated_ns, compared) "
        "SELECT 1, id, channel, band, direction, incident, "
        "(SELECT site FROM incidents WHERE incidents.id = incident), "
        "onset_ns, updated_ns, compared_with != '[]' "
        "FROM alerts WHERE band != '' AND direction IS NOT NULL AND status != 'withdrawn'"
    )


def _pruned_weeks() -> None:
    """A week was pruned if the summary of one of its hours counts more minutes than are stored."""
    table, weekly = _table("pruned_weeks"), _table("weekly")
    run = op.get_bind().execute
    lacking = text(
        f"SELECT channel, time_ns, minutes FROM summaries AS s WHERE span_ns = {HOUR} AND minutes > "
        "(SELECT count(*) FROM minutes AS m WHERE m.channel = s.channel "
        f"AND m.time_ns >= s.time_ns AND m.time_ns < s.time_ns + {HOUR})"
    )
    hours: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0] * (WEEK // HOUR))
    for channel, time_ns, minutes in run(lacking):
        hours[channel, week_start(time_ns)][(time_ns - week_start(time_ns)) // HOUR] = minutes
    for (channel, week_ns), counts in hours.items():
        slot = {"channel": channel, "week_ns": week_ns}
        weeks = [
            {str(k): v for k, v in row._asdict().items()} for row in run(weekly.select().filter_by(**slot))
        ]
        run(table.insert(), slot | {"revision": 1, "pruned_ns": 0, "hour_minutes": counts, "weeks": weeks})


def _summaries() -> None:
    """A database of 0.1.0 has no summaries, and gets them from its minutes."""
    connection = op.get_bind()
    if connection.scalar(text("SELECT 1 FROM summaries LIMIT 1")):
        return
    hours = text(f"SELECT DISTINCT time_ns - time_ns % {HOUR} FROM minutes WHERE channel = :channel")
    for channel in connection.scalars(text("SELECT DISTINCT channel FROM minutes")).all():
        logging.getLogger("hydrowatch").info("upgrading the database: summarizing the minutes of %s", channel)
        summarize(connection, channel, connection.scalars(hours, {"channel": channel}).all())


def _call_counts() -> None:
    # Pile driving left no time to search for calls, and 0.2.0 stored that as a noise of 400 dB.
    for table in ("detections", "sensor_effort"):
        op.execute(f"UPDATE {table} SET coverage = 0, noise_level_db = NULL WHERE noise_level_db >= 400")
    op.execute(
        "INSERT INTO call_counts (revision, site, sensor, call_type, channel, coverage, noise_level_db, "
        "time_ns, calls, echoes, confirmed, rejected) "
        "SELECT e.revision, e.site, e.sensor, '', coalesce(d.channel, e.sensor), "
        "e.coverage, e.noise_level_db, e.time_ns, e.calls, 0, 0, 0 "
        "FROM sensor_effort e LEFT JOIN detections d "
        "ON (d.site, d.sensor, d.start_ns) = (e.site, e.sensor, e.time_ns) WHERE e.coverage > 0"
    )
    for column in ("calls", "clear_calls"):
        op.drop_column("sensor_effort", column)


def _located_calls() -> None:
    """Tell the locator's calls from those that came from a table, by the detections at their time."""
    block = f"time_ns - time_ns % {_BLOCK}"
    for table, own in (("calls", "sensors > 0"), ("bearings", "1 = 1")):
        op.execute(
            f"UPDATE {table} SET block_ns = {block} WHERE {own} AND (site, {block}) IN "
            f"(SELECT site, start_ns FROM detections UNION SELECT site, start_ns - {_BLOCK} FROM detections)"
        )


def _note_what_was_known() -> None:
    """Note how far each channel had been judged, so that nothing newly found in that time pages anybody."""
    run, slot = op.get_bind().execute, "service = 'upgrade' AND key = '0.1.0' AND name = 'known'"
    known: dict[str, Any] = msgspec.json.decode(
        run(text(f"SELECT value FROM state WHERE {slot}")).scalar() or b"{}"
    )
    before, incidents = known.get("last_weeks", {}), _table("incidents")
    known["announced"] = [
        incident.id
        for incident in run(incidents.select().filter_by(cleared_ns=None))
        if all(incident.raised_ns > before.get(name, 0) + WEEK for name in incident.channels)
        and not known.get("open_alerts", {}).keys() & incident.alerts
    ]
    weeks = run(text("SELECT channel, max(week_ns) FROM forecasts WHERE observed_db IS NOT NULL GROUP BY 1"))
    known["last_weeks"] = {row[0]: row[1] for row in weeks}
    op.execute(f"DELETE FROM state WHERE {slot}")
    if known["last_weeks"]:
        statement = (
            "INSERT INTO state (service, key, name, value) VALUES ('upgrade', '0.1.0', 'known', :known)"
        )
        run(text(statement), {"known": json.dumps(known).encode()})


def _table(name: str) -> Table:
    return Table(name, MetaData(), autoload_with=op.get_bind())
