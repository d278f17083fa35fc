"""The noise half: minute levels, weekly percentiles, the baseline and its alerts."""
