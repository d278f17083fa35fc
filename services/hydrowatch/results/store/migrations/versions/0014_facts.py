"""Keep every fact in a table: imports, weeks imported whole, removals, pruned weeks and announced ids.

The services' state is left as it is. It names no version, so the runner rebuilds it from the tables.
"""

import json
from collections import defaultdict
from typing import Any

import msgspec
from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

from hydrowatch.core.messages.levels import EARLIER_IMPORT
from hydrowatch.core.times import HOUR, MINUTE, WEEK, week_start
from hydrowatch.results.store.migrations.saved_state import weeks_in_page

revision = "0014"
down_revision = "0013"

_DOCUMENT = JSON().with_variant(JSONB(), "postgresql")
_BLOCK = 5 * MINUTE


def upgrade() -> None:
    _create("imports", "id", (Text(), "id kind"), (_DOCUMENT, "files"), (BigInteger(), "imported_ns"))
    _create(
        "removals",
        "channel removed_ns start_ns",
        (Text(), "channel"),
        (BigInteger(), "removed_ns start_ns end_ns"),
    )
    _imported_weeks()
    _imported_levels()
    _accepts()
    _positions()
    _earlier_alerts()
    _pruned_weeks()
    _located_calls()
    _note_what_was_known()


def _imported_weeks() -> None:
    """The state also has the weeks that a measured one covers, but on Kafka it is not in the database."""
    weekly, run = _table("weekly"), op.get_bind().execute
    columns = [Column(column.name, column.type) for column in weekly.columns]
    identity = PrimaryKeyConstraint("channel", "band", "week_ns", "import_id")
    table = op.create_table("imported_weeks", *columns, Column("import_id", Text), identity)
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
    _add_to_identity(
        "imported_levels", "channel time_ns band id import_id", Column("import_id", Text, server_default="")
    )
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
    _add_to_identity(
        "accepts", "channel alert_id", Column("band", Text, server_default=""), Column("direction", Text)
    )
    of_alert = "(SELECT {} FROM alerts WHERE id = alert_id)"
    op.execute(
        f"UPDATE accepts SET band = {of_alert.format('band')}, direction = {of_alert.format('direction')}, "
        f"as_of_ns = CASE WHEN as_of_ns = 0 THEN {of_alert.format('raised_ns')} ELSE as_of_ns END "
        "WHERE alert_id IN (SELECT id FROM alerts)"
    )


def _positions() -> None:
    """Join the placements to the positions. A channel's one position so far is its latest."""
    added = (
        Column("calibration", Text, server_default=""),
        Column("time_ns", BigInteger),
        Column("depth_m", Double),
    )
    _add_to_identity("positions", "channel calibration", *added)
    op.execute("UPDATE positions SET time_ns = 1")
    op.execute(
        "INSERT INTO positions (revision, channel, calibration, time_ns, latitude, longitude, depth_m) "
        "SELECT 1, channel, calibration, 0, latitude, longitude, depth_m FROM placements"
    )
    op.drop_table("placements")


def _earlier_alerts() -> None:
    names = (Text(), "id channel band direction incident site"), (BigInteger(), "onset_ns updated_ns")
    _create("earlier_alerts", "id", *names, (Boolean(), "compared"))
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
    kinds = (Text(), "channel"), (BigInteger(), "week_ns pruned_ns"), (_DOCUMENT, "hour_minutes weeks")
    table, weekly = _create("pruned_weeks", "channel week_ns", *kinds), _table("weekly")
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


def _located_calls() -> None:
    """Tell the locator's calls from those that came from a table, by the detections at their time."""
    block = f"time_ns - time_ns % {_BLOCK}"
    for table, own in (("calls", "sensors > 0"), ("bearings", "1 = 1")):
        op.add_column(table, Column("block_ns", BigInteger))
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


def _create(name: str, identity: str, *groups: tuple[TypeEngine, str]) -> Table:
    columns = [Column(column, kind) for kind, names in groups for column in names.split()]
    return op.create_table(
        name, Column("revision", BigInteger), *columns, PrimaryKeyConstraint(*identity.split())
    )


def _add_to_identity(name: str, identity: str, *added: Column) -> None:
    """SQLite cannot change a primary key, so the table is made anew."""
    kept = [Column(column.name, column.type) for column in _table(name).columns]
    op.create_table(
        f"new_{name}", *kept, *added, PrimaryKeyConstraint(*identity.split(), name=f"{name}_identity")
    )
    names = ", ".join(f'"{column.name}"' for column in kept)
    op.execute(f"INSERT INTO new_{name} ({names}) SELECT {names} FROM {name}")
    op.drop_table(name)
    op.rename_table(f"new_{name}", name)
