"""Fill gaps in geodata, with uncertainty."""
