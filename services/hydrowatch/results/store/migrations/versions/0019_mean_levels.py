"""Keep each hour's mean level by band, so that a year's mean stays exact after its minutes are pruned.

A database that had no summaries yet gets them here, from its minutes.
"""

import logging

from alembic import op
from sqlalchemy import JSON, Column, text
from sqlalchemy.dialects.postgresql import JSONB

from hydrowatch.core.times import HOUR
from hydrowatch.results.store.summaries import summarize

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("summaries", Column("means", JSON().with_variant(JSONB(), "postgresql")))
    connection = op.get_bind()
    if connection.scalar(text("SELECT 1 FROM summaries LIMIT 1")):
        return
    hours = text(f"SELECT DISTINCT time_ns - time_ns % {HOUR} FROM minutes WHERE channel = :channel")
    for channel in connection.scalars(text("SELECT DISTINCT channel FROM minutes")).all():
        logging.getLogger("hydrowatch").info("upgrading the database: summarizing the minutes of %s", channel)
        summarize(connection, channel, connection.scalars(hours, {"channel": channel}).all())
