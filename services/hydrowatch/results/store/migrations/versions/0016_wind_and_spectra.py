"""Add imported wind and spectra, and the wind's part in a forecast."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, LargeBinary, PrimaryKeyConstraint, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "wind",
        *(Column(name, Text) for name in ("channel", "import_id")),
        *(Column(name, BigInteger) for name in ("revision", "week_ns")),
        Column("speeds_m_s", JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")),
        PrimaryKeyConstraint("channel", "week_ns", "import_id"),
    )
    op.create_table(
        "imported_spectra",
        *(Column(name, Text) for name in ("channel", "bands", "import_id")),
        *(Column(name, BigInteger) for name in ("revision", "time_ns", "minutes")),
        Column("spectrum", LargeBinary),
        PrimaryKeyConstraint("channel", "time_ns", "bands", "import_id"),
    )
    op.add_column("forecasts", Column("wind_db", Double))
