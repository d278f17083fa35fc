"""Baseline models and their forecasts."""
