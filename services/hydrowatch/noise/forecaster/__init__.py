"""The Gaussian-process baseline of weekly P10, its forecasts, and alerts on departures from it."""
