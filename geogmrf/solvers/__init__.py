"""Linear solves and log-determinants."""
