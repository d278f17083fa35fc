"""Episodes in a weekly series of deviations: how they are found, followed, measured and put into words."""
