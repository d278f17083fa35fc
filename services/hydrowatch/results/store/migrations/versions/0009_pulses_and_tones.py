"""Add each minute's pulses and tones. They stay null in the minutes that were measured before."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("pulses", "tones"):
        op.add_column("minutes", Column(name, LargeBinary))
