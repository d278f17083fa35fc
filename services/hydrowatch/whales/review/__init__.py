"""Verdicts on detections, the share of false ones, and the detections of other detectors."""
