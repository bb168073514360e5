"""Schedulers, preemption and gang turns."""
