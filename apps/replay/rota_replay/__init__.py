"""Replay of a history on a virtual clock."""
