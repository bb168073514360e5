"""Samples what jobs use. `sampling` is the agent's part; the rest runs in its two helpers."""
