"""Add verdicts on detections, the call types that a block was searched for, and the type of a fix."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, PrimaryKeyConstraint, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("detections", Column("searched", JSON().with_variant(JSONB(), "postgresql")))
    op.add_column("calls", Column("call_type", Text))
    op.create_table(
        "verdicts",
        Column("revision", BigInteger),
        *(Column(name, Text) for name in ("site", "sensor", "call_type", "verdict", "import_id")),
        *(
            Column(name, BigInteger)
            for name in ("time_ns", "frequency_hz", "sample_start_ns", "sample_end_ns")
        ),
        PrimaryKeyConstraint("site", "sensor", "call_type", "time_ns", "frequency_hz", "import_id"),
    )
