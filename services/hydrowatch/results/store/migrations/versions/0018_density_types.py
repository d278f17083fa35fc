"""Give each type of call its own density, and add the maps. Stored windows have no type."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, LargeBinary, MetaData, Table, Text
from sqlalchemy.dialects.postgresql import JSONB

revision = "0018"
down_revision = "0017"

_DOCUMENT = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


def upgrade() -> None:
    op.add_column("density", Column("call_type", Text, nullable=False, server_default=""))
    key = Table("density", MetaData(), autoload_with=op.get_bind()).primary_key.name
    with op.batch_alter_table("density", naming_convention={"pk": "density_pkey"}) as table:
        table.drop_constraint(str(key or "density_pkey"), type_="primary")
        table.create_primary_key("density_pkey", ["site", "call_type", "window_start_ns"])
    op.create_table(
        "density_maps",
        Column("revision", BigInteger),
        Column("site", Text, primary_key=True),
        Column("call_type", Text, primary_key=True),
        Column("start_ns", BigInteger, primary_key=True),
        Column("end_ns", BigInteger),
        Column("calls_per_km2", Double),
        Column("x_m", _DOCUMENT),
        Column("y_m", _DOCUMENT),
        Column("relative", LargeBinary),
        Column("sensors", _DOCUMENT),
    )
