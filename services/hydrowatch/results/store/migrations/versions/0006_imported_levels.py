"""Add levels that were computed elsewhere, and their P10 beside that of a measured week."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, PrimaryKeyConstraint, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("weekly", Column("imported_p10", Double))
    op.add_column("weekly", Column("imported_from", Text))
    op.execute("UPDATE weekly SET imported_from = ''")
    op.create_table(
        "imported_levels",
        Column("revision", BigInteger),
        Column("channel", Text),
        Column("time_ns", BigInteger),
        Column("band", Text),
        Column("id", Text),
        Column("step_s", BigInteger),
        Column("origin", Text),
        Column("file", Text),
        Column("offsets", LargeBinary),
        Column("levels", LargeBinary),
        PrimaryKeyConstraint("channel", "time_ns", "band", "id"),
    )
