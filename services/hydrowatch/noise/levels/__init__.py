"""The levels service: packets in, calibrated 1-minute band levels and stream health out."""
