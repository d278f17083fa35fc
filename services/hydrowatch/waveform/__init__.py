"""From miniSEED bytes to samples, and from counts to physical units."""
