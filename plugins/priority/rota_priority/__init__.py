"""Priority types and fair-share algorithms."""
