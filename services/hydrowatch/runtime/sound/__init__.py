"""The sound behind the results: keeping a live feed's packets, and reading any recording back."""
