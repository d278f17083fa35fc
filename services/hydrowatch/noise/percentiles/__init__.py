"""The percentiles service turns minute levels into weekly percentiles."""
