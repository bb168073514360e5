"""The controller that runs real jobs, and Slurm's commands."""
