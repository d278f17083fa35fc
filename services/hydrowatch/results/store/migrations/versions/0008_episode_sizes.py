"""Add what describes an episode's own weeks, and the fields of acute alerts."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0008"
down_revision = "0007"

_DOCUMENT = JSON().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    for table in ("findings", "alerts", "incidents"):
        op.add_column(table, Column("last_ns", BigInteger))
        op.add_column(table, Column("confirmed_ns", BigInteger))
        op.add_column(table, Column("mean_db", Double))
        op.add_column(table, Column("peak_db", Double))
    for table in ("findings", "alerts"):
        op.add_column(table, Column("ending", Text))
        op.add_column(table, Column("level_db", Double))
    op.add_column("findings", Column("compared_with", _DOCUMENT, server_default="[]"))
