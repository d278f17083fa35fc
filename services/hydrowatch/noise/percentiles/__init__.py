"""The percentiles service: minutes in, weekly percentiles out."""
