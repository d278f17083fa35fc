"""WAV and FLAC recordings: their names, samples and recorders, and their way through the front end."""
