"""priority/basic: first in, first out."""

from collections.abc import Callable

import numpy as np

from rota.api import Floats, Ints, Jobs, PriorityType, Site, hookimpl

# numpy takes an array as an operand faster than it converts a number.
FIRST_PRIORITY = np.array(4294901760)


class Basic:
    """Each submission gets one less than the one before, as in Slurm."""

    constant = True

    def factors(self, jobs: Jobs, fairshare: Floats | None, now: int) -> dict[str, Ints]:
        return {"order": FIRST_PRIORITY - jobs.sequence}


@hookimpl
def rota_priority_types() -> dict[str, Callable[[Site], PriorityType]]:
    return {"priority/basic": lambda site: Basic()}
