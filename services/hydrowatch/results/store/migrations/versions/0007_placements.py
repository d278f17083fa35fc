"""Add where each deployment lay."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, PrimaryKeyConstraint, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "placements",
        Column("revision", BigInteger),
        Column("channel", Text),
        Column("calibration", Text),
        Column("latitude", Double),
        Column("longitude", Double),
        Column("depth_m", Double),
        PrimaryKeyConstraint("channel", "calibration"),
    )
