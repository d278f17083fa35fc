"""Behavioural response: how source level and call density change with noise and airguns."""
