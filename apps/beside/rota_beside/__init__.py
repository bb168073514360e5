"""rota beside a real Slurm, which it reaches only through Slurm's own commands."""
