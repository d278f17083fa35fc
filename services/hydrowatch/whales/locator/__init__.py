"""The locator works out a call's position and source level from its detections on several sensors."""
