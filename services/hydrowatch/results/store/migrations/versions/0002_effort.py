"""Add each sensor's effort and noise, its detectability, and the bearings of triplets."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, PrimaryKeyConstraint, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("detections", Column("noise_level_db", Double))
    op.create_table(
        "sensor_effort",
        Column("revision", BigInteger),
        Column("site", Text),
        Column("sensor", Text),
        Column("time_ns", BigInteger),
        Column("coverage", Double),
        Column("noise_level_db", Double),
        Column("locating", Boolean),
        Column("calls", BigInteger),
        Column("clear_calls", BigInteger),
        PrimaryKeyConstraint("site", "sensor", "time_ns"),
    )
    op.create_table(
        "detectability",
        Column("revision", BigInteger),
        Column("site", Text),
        Column("sensor", Text),
        Column("reference_noise_db", Double),
        Column("first_db", Double),
        Column("shares", JSON().with_variant(JSONB(), "postgresql")),
        Column("calls_per_clear", Double),
        Column("clear_calls", BigInteger),
        PrimaryKeyConstraint("site", "sensor"),
    )
    measures = "bearing_deg bearing_error_deg received_level_db noise_level_db low_hz high_hz duration_s"
    op.create_table(
        "bearings",
        Column("revision", BigInteger),
        Column("site", Text),
        Column("time_ns", BigInteger),
        Column("id", Text),
        *(Column(name, Double) for name in measures.split()),
        Column("retracted", Boolean),
        PrimaryKeyConstraint("site", "time_ns", "id"),
    )
