"""Add which files were measured, the calibrations stated for audio, and the responses that were corrected.

The first replaces what replays and watched folders kept in the table of state, so files are read once more.
"""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, PrimaryKeyConstraint, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0013"
down_revision = "0012"

_DOCUMENT = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


def upgrade() -> None:
    texts = "channel id url stamp content sound method calibration code inventory_digest responses_digest"
    numbers = "revision size start_ns end_ns samples rank read_ns track"
    op.create_table(
        "recordings",
        *(Column(name, Text) for name in texts.split()),
        *(Column(name, BigInteger) for name in numbers.split()),
        *(Column(name, Boolean) for name in ("complete", "flawed")),
        *(Column(name, _DOCUMENT) for name in ("spans", "problems", "inventory")),
        PrimaryKeyConstraint("channel", "id"),
    )
    op.create_table(
        "calibrations",
        Column("revision", BigInteger),
        Column("channel", Text),
        Column("calibration", Text),
        Column("hz", _DOCUMENT),
        Column("db", _DOCUMENT),
        PrimaryKeyConstraint("channel", "calibration"),
    )
    op.create_table(
        "corrected_responses",
        Column("revision", BigInteger),
        Column("channel", Text, primary_key=True),
        Column("replaced", _DOCUMENT),
    )
    op.execute("DELETE FROM state WHERE service = 'archive' OR (service = 'ingest' AND name LIKE 'audio %')")
