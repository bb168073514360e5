"""What accounting says of a job beyond what a replay needs."""

from collections.abc import Mapping
from typing import NamedTuple


class Accounted(NamedTuple):
    """What was not measured, or is not in the export, is NaN."""

    eligible: float
    """Infinite if it never was."""
    end: float
    tres: Mapping[str, int]
    """Its AllocTRES."""
    partition: str
    """The one that it ran in, where its request may name several."""
    cpu_seconds: float
    memory: float
    """Its peak, in MB over all of its nodes."""
    gpus: float
    """How many GPUs it kept busy: 0.5 is one at 50%."""
    gpu_memory: float
    """Its peak, in MB over all of its GPUs."""
