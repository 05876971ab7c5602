"""Fitting and the posterior, on plain arrays."""
