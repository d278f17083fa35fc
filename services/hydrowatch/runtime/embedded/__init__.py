"""The embedded runner: every service in one process, on one database."""
