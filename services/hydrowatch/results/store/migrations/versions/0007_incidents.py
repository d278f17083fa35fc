"""Bring the rows of 0.1.0 up to 0.2.0, which added incidents."""

import json

from alembic import op
from sqlalchemy import text

revision = "0007"
down_revision = "0001"


def upgrade() -> None:
    # The revision of an accept is the microsecond at which it was given.
    op.execute("UPDATE accepts SET accepted_ns = revision * 1000 WHERE revision BETWEEN 1e15 AND 9e15")
    op.execute(
        "UPDATE alerts SET accepted_ns = (SELECT accepted_ns FROM accepts WHERE alert_id = alerts.id) "
        "WHERE status = 'accepted'"
    )
    # The open alerts are noted, so that the incidents which they now form page nobody.
    run = op.get_bind().execute
    alerts = run(text("SELECT id, kind FROM alerts WHERE cleared_ns IS NULL AND band != ''"))
    known = {"open_alerts": {row.id: row.kind for row in alerts}}
    statement = "INSERT INTO state (service, key, name, value) VALUES ('upgrade', '0.1.0', 'known', :known)"
    run(text(statement), {"known": json.dumps(known).encode()})
