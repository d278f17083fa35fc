"""Stored results. ``store/`` writes them, ``reader.py`` reads them, and ``export/`` makes public tables."""
