"""Stored results: the database, the queries that read it, and exports."""
