"""How a result was made, in words."""
