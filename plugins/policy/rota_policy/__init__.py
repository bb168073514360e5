"""Limits and placement policies."""
