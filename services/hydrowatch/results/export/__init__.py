"""Stored results as the public tables."""
