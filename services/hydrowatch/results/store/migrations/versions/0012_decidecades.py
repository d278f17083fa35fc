"""Add each minute's exact low decidecades. They stay null in the minutes that were measured before."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("minutes", Column("decidecades", LargeBinary))
