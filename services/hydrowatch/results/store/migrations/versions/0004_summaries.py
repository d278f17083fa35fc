"""Add hourly and daily summaries of the minutes, and fill them from the stored ones."""

import logging

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, LargeBinary, PrimaryKeyConstraint, Text, text
from sqlalchemy.dialects.postgresql import JSONB

from hydrowatch.core.times import HOUR
from hydrowatch.results.store.summaries import summarize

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
    connection = op.get_bind()
    hours = text(f"SELECT DISTINCT time_ns - time_ns % {HOUR} FROM minutes WHERE channel = :channel")
    for channel in connection.scalars(text("SELECT DISTINCT channel FROM minutes")).all():
        logging.getLogger("hydrowatch").info("upgrading the database: summarizing the minutes of %s", channel)
        summarize(connection, channel, connection.scalars(hours, {"channel": channel}).all())
