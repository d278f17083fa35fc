"""Add calls by type, imported detections and false shares. What was counted before keeps an empty type."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, LargeBinary, PrimaryKeyConstraint, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0015"
down_revision = "0014"

_DOCUMENT = JSON().with_variant(JSONB(), "postgresql")


def _create(name: str, key: str, *columns: Column) -> None:
    first = Column("revision", BigInteger), Column("site", Text), Column("sensor", Text)
    op.create_table(
        name, *first, *columns, PrimaryKeyConstraint("site", "sensor", *key.split(), name=f"{name}_key")
    )


def upgrade() -> None:
    op.add_column("calls", Column("confirmed", Boolean))
    _create(
        "imported_detections",
        "start_ns import_id",
        Column("start_ns", BigInteger),
        *(Column(name, Text) for name in ("import_id", "channel")),
        *(Column(name, _DOCUMENT) for name in ("spans", "call_types", "calls")),
    )
    _create(
        "false_shares",
        "call_type start_ns",
        Column("call_type", Text),
        *(Column(name, BigInteger) for name in ("start_ns", "end_ns")),
        Column("share", Double),
        Column("draws", LargeBinary),
    )
    _create(
        "call_counts",
        "call_type time_ns",
        *(Column(name, Text) for name in ("call_type", "channel")),
        *(Column(name, Double) for name in ("coverage", "noise_level_db")),
        *(Column(name, BigInteger) for name in ("time_ns", "calls", "echoes", "confirmed", "rejected")),
    )
    op.execute(
        "INSERT INTO call_counts SELECT e.revision, e.site, e.sensor, '', coalesce(d.channel, e.sensor), "
        "e.coverage, e.noise_level_db, e.time_ns, e.calls, 0, 0, 0 "
        "FROM sensor_effort e LEFT JOIN detections d "
        "ON (d.site, d.sensor, d.start_ns) = (e.site, e.sensor, e.time_ns) WHERE e.coverage > 0"
    )
    op.rename_table("detectability", "pooled")
    _create(
        "detectability",
        "call_type",
        Column("call_type", Text),
        *(Column(name, Double) for name in ("reference_noise_db", "first_db", "calls_per_clear")),
        Column("shares", _DOCUMENT),
        Column("clear_calls", BigInteger),
    )
    op.execute(
        "INSERT INTO detectability SELECT revision, site, sensor, '', reference_noise_db, first_db, "
        "calls_per_clear, shares, clear_calls FROM pooled"
    )
    op.drop_table("pooled")
