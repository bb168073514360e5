"""Schedulers. `fcfs` is the shortest, and the one to copy."""
