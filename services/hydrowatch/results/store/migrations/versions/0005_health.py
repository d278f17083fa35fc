"""Add the condition of each channel's feed, and the late data that went unused."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("minute_ns", "rhythm_s", "checked_ns", "valid_until_ns"):
        op.add_column("health", Column(name, BigInteger))
    for name in ("condition", "reason"):
        op.add_column("health", Column(name, Text))
    op.add_column("health", Column("unused", JSON().with_variant(JSONB(), "postgresql")))
