"""The recorder and its database, SQLite or PostgreSQL."""
