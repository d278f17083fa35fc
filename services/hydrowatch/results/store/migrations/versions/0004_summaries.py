"""Add hourly and daily summaries of the minutes. The migration that adds their last column fills them."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, LargeBinary, PrimaryKeyConstraint, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "summaries",
        Column("channel", Text),
        *(Column(name, BigInteger) for name in ("span_ns", "time_ns", "minutes")),
        *(Column(name, JSON().with_variant(JSONB(), "postgresql")) for name in ("qualities", "levels")),
        *(Column(name, LargeBinary) for name in ("mean_spectrum", "max_spectrum", "level_counts")),
        PrimaryKeyConstraint("channel", "span_ns", "time_ns"),
    )
