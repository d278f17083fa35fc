"""The locator: one position and source level from the detections of a call on several sensors."""
