"""Add sites, incidents and the operator's log."""

import json

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, PrimaryKeyConstraint, Text, false, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

revision = "0003"
down_revision = "0002"

_DOCUMENT = JSON().with_variant(JSONB(), "postgresql")
_TIMES = "onset_ns raised_ns updated_ns cleared_ns"
_SIZES = "shift_db shift_u_db drift_db_per_year"


def upgrade() -> None:
    for table, column in [
        ("alerts", Column("drift_db_per_year", Double)),
        ("alerts", Column("young", Boolean, server_default=false())),
        ("alerts", Column("compared_with", _DOCUMENT, server_default="[]")),
        ("alerts", Column("incident", Text)),
        ("alerts", Column("accepted_ns", BigInteger)),
        ("accepts", Column("accepted_ns", BigInteger)),
        ("weekly", Column("spread", Double)),
        ("weekly", Column("reason", Text, server_default="")),
        ("weekly", Column("site", Text, server_default="")),
    ]:
        op.add_column(table, column)
    # The revision of an accept is the microsecond at which it was given.
    op.execute("UPDATE accepts SET accepted_ns = revision * 1000 WHERE revision BETWEEN 1e15 AND 9e15")
    op.execute(
        "UPDATE alerts SET accepted_ns = (SELECT accepted_ns FROM accepts WHERE alert_id = alerts.id) "
        "WHERE status = 'accepted'"
    )
    _create(
        "findings",
        (Text(), "id channel band kind pattern status direction model summary"),
        (BigInteger(), _TIMES),
        (Double(), _SIZES),
        (Boolean(), "young"),
    )
    _create(
        "incidents",
        (Text(), "id site kind pattern status direction channel band summary"),
        (BigInteger(), f"{_TIMES} accepted_ns"),
        (Double(), _SIZES),
        (_DOCUMENT, "channels bands alerts"),
    )
    _create("events", (Text(), "id channel kind text status"), (BigInteger(), "start_ns end_ns logged_ns"))
    _create("positions", (Text(), "channel"), (Double(), "latitude longitude"))
    _create("sites", (Text(), "channel site source"), (_DOCUMENT, "compared_with"))
    _note_what_was_known()


def _note_what_was_known() -> None:
    """Note the open alerts, and how far each channel had been judged, so that the upgrade pages nobody."""
    run = op.get_bind().execute
    weeks = run(text("SELECT channel, max(week_ns) FROM forecasts WHERE observed_db IS NOT NULL GROUP BY 1"))
    last_weeks = {row[0]: row[1] for row in weeks}
    alerts = run(text("SELECT id, kind FROM alerts WHERE cleared_ns IS NULL AND band != ''"))
    known = {"last_weeks": last_weeks, "open_alerts": {row.id: row.kind for row in alerts}}
    if last_weeks:
        statement = text(
            "INSERT INTO state (service, key, name, value) VALUES ('upgrade', '0.1.0', 'known', :known)"
        )
        run(statement, {"known": json.dumps(known).encode()})


def _create(table: str, *groups: tuple[TypeEngine, str]) -> None:
    """Create a table whose first column is its primary key."""
    columns = [Column(name, kind) for kind, names in groups for name in names.split()]
    op.create_table(table, Column("revision", BigInteger), *columns, PrimaryKeyConstraint(columns[0].name))
