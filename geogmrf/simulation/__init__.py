"""Fields drawn from a model alone."""
