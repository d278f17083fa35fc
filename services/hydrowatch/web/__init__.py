"""What operators look at: metrics, probes and the built-in page."""
