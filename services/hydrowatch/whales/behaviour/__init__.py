"""This package measures how source level and call density change with noise and airguns."""
