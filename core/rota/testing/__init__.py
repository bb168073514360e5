"""Help with testing plugins."""
