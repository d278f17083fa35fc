"""Mark the accepts that were given for the ocean at a whole site."""

from alembic import op
from sqlalchemy import Boolean, Column, false

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("accepts", Column("ocean", Boolean, server_default=false()))
