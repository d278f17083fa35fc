"""Add each minute's pulses and tones. They stay null in the minutes that were measured before."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("pulses", "tones"):
        op.add_column("minutes", Column(name, LargeBinary))
    # Pile driving left no time to search for calls, and 0.2.0 stored that as a noise of 400 dB.
    for table in ("detections", "sensor_effort"):
        op.execute(f"UPDATE {table} SET coverage = 0, noise_level_db = NULL WHERE noise_level_db >= 400")
