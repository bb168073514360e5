"""Slurm's text formats."""
