"""Makes messages of the levels, spectra and wind in files that were computed elsewhere."""
