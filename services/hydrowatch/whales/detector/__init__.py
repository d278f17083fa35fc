"""The detector: calls and airgun pulses in the waveforms of one sensor."""
