"""What every part shares: the service contract, messages, settings, times, names and errors."""
