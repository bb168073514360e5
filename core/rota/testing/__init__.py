"""Help with testing plugins: builders, a simulation to step by hand, and contract suites."""

from rota.testing.builders import accounts, cluster, job
from rota.testing.simulation import Simulation

__all__ = ["Simulation", "accounts", "cluster", "job"]
