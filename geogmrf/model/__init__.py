"""Model parameters and the operators they define on a graph."""
