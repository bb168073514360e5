"""Node selectors."""
