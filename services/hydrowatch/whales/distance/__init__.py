"""Distance sampling for sensor arrays: geometry, selection of calls, and localization functions."""
