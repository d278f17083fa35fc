"""Localized calls and their density."""
