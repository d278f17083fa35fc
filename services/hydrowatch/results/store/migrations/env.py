"""Alembic's entry point. ``Database`` passes in its open connection."""

from alembic import context

from hydrowatch.results.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
