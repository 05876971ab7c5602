"""Observations that are not Gaussian, and the Gaussian ones that stand in for them."""
