"""A calibration: its file, and what it does to a replay. `calibrating` works one out."""
