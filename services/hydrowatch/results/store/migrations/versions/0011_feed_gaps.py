"""Add the gaps in live feeds."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "feed_gaps",
        Column("revision", BigInteger),
        Column("channel", Text, primary_key=True),
        Column("start_ns", BigInteger, primary_key=True),
        Column("end_ns", BigInteger),
        Column("found_ns", BigInteger),
    )
