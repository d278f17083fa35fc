"""What the detector finds on single sensors."""
