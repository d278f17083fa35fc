"""Alembic's entry point. ``Database`` passes in its open connection."""

from alembic import context

from hydrowatch.results.store.migrations.layout import extend_tables

connection = context.config.attributes["connection"]
extend_tables(connection)
context.configure(connection=connection)
context.run_migrations()
