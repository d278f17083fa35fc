"""Marks what 0.1.0 stored. No database is older."""

revision = "0001"
down_revision = None
