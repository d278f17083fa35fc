"""Figures, shared by the reports and the built-in page."""
