"""Add the tables and columns of 0.3.0. The next migration fills them from what is stored."""

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    false,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

revision = "0008"
down_revision = "0007"

_TYPES: dict[str, TypeEngine] = {
    "text": Text(),
    "integer": BigInteger(),
    "real": Double(),
    "boolean": Boolean(),
    "binary": LargeBinary(),
    "json": JSON().with_variant(JSONB(), "postgresql"),
}


def upgrade() -> None:
    _levels()
    _corrections()
    _alerts()
    _whales()


def _levels() -> None:
    _add("minutes", binary="pulses tones decidecades")
    _add("summaries", json="means")
    _add("forecasts", real="wind_db")
    _create("feed_gaps", "channel start_ns", text="channel", integer="start_ns end_ns found_ns")
    _create(
        "wind", "channel week_ns import_id", text="channel import_id", integer="week_ns", json="speeds_m_s"
    )
    _create(
        "imported_spectra",
        "channel time_ns bands import_id",
        text="channel bands import_id",
        integer="time_ns minutes",
        binary="spectrum",
    )


def _corrections() -> None:
    _create("imports", "id", text="id kind", json="files", integer="imported_ns")
    _create("removals", "channel removed_ns start_ns", text="channel", integer="removed_ns start_ns end_ns")
    _create(
        "pruned_weeks",
        "channel week_ns",
        text="channel",
        integer="week_ns pruned_ns",
        json="hour_minutes weeks",
    )
    _create(
        "recordings",
        "channel id",
        text="channel id url stamp content sound method calibration code inventory_digest responses_digest",
        integer="size start_ns end_ns samples rank read_ns track",
        boolean="complete flawed",
        json="spans problems inventory",
    )
    _create("calibrations", "channel calibration", text="channel calibration", json="hz db")
    _create("corrected_responses", "channel", text="channel", json="replaced")
    identity = PrimaryKeyConstraint("channel", "band", "week_ns", "import_id")
    op.create_table("imported_weeks", *_columns_of("weekly"), Column("import_id", Text), identity)
    _add_to_identity("imported_levels", "channel time_ns band id import_id", "import_id")
    _add_to_identity("positions", "channel calibration", "calibration")
    _add("positions", integer="time_ns", real="depth_m")


def _alerts() -> None:
    for table in ("findings", "alerts", "incidents"):
        _add(table, integer="last_ns confirmed_ns", real="mean_db peak_db")
    for table in ("findings", "alerts"):
        _add(table, text="ending", real="level_db")
    op.add_column("findings", Column("compared_with", _TYPES["json"], server_default="[]"))
    _add_to_identity("accepts", "channel alert_id", "band")
    _add("accepts", text="direction")
    op.add_column("accepts", Column("ocean", Boolean, server_default=false()))
    _create(
        "earlier_alerts",
        "id",
        text="id channel band direction incident site",
        integer="onset_ns updated_ns",
        boolean="compared",
    )


def _whales() -> None:
    """What was counted before there were types of call keeps an empty type."""
    _add("detections", json="searched")
    _add("calls", text="call_type", boolean="confirmed", integer="block_ns")
    _add("bearings", integer="block_ns")
    _add_to_identity("detectability", "site sensor call_type", "call_type")
    _add_to_identity("density", "site call_type window_start_ns", "call_type")
    _create(
        "verdicts",
        "site sensor call_type time_ns frequency_hz import_id",
        text="site sensor call_type verdict import_id",
        integer="time_ns frequency_hz sample_start_ns sample_end_ns",
    )
    _create(
        "imported_detections",
        "site sensor start_ns import_id",
        text="site sensor import_id channel",
        integer="start_ns",
        json="spans call_types calls",
    )
    _create(
        "false_shares",
        "site sensor call_type start_ns",
        text="site sensor call_type",
        integer="start_ns end_ns",
        real="share",
        binary="draws",
    )
    _create(
        "call_counts",
        "site sensor call_type time_ns",
        text="site sensor call_type channel",
        real="coverage noise_level_db",
        integer="time_ns calls echoes confirmed rejected",
    )
    _create(
        "density_maps",
        "site call_type start_ns",
        text="site call_type",
        integer="start_ns end_ns",
        real="calls_per_km2",
        json="x_m y_m sensors",
        binary="relative",
    )


def _columns(names_by_type: dict[str, str]) -> list[Column]:
    return [Column(name, _TYPES[kind]) for kind, names in names_by_type.items() for name in names.split()]


def _columns_of(table: str) -> list[Column]:
    stored = Table(table, MetaData(), autoload_with=op.get_bind())
    return [Column(column.name, column.type) for column in stored.columns]


def _create(table: str, identity: str, **names_by_type: str) -> None:
    key = PrimaryKeyConstraint(*identity.split())
    op.create_table(table, Column("revision", BigInteger), *_columns(names_by_type), key)


def _add(table: str, **names_by_type: str) -> None:
    for column in _columns(names_by_type):
        op.add_column(table, column)


def _add_to_identity(table: str, identity: str, added: str) -> None:
    """Add an empty text column. SQLite cannot change a primary key, so the table is made anew."""
    kept, key = _columns_of(table), PrimaryKeyConstraint(*identity.split(), name=f"{table}_identity")
    op.create_table(f"new_{table}", *kept, Column(added, Text, server_default=""), key)
    names = ", ".join(f'"{column.name}"' for column in kept)
    op.execute(f"INSERT INTO new_{table} ({names}) SELECT {names} FROM {table}")
    op.drop_table(table)
    op.rename_table(f"new_{table}", table)
