"""Jobs of a named group keep together (`--affinity`) or apart (`--anti-affinity`)."""

import numpy as np

from rota.api import Floats, Free, Job, Nodes, hookimpl

TOGETHER = 1000
"""More than data locality and topology give, so that it goes before them."""


@hookimpl
def rota_node_score(job: Job, nodes: Nodes, state: Free) -> Floats | None:
    """A job belongs to the groups that it names in either option."""
    near, apart = job.spec.affinity, job.spec.anti_affinity
    if near is None and apart is None:
        return None
    scores = np.zeros(len(nodes))
    for other in state.usage.of().running.values():
        groups = (other.spec.affinity, other.spec.anti_affinity)
        if groups == (None, None) or other.placement is None:
            continue
        if (apart is not None and apart in groups) or (near is not None and near == groups[1]):
            scores[list(other.placement.nodes)] = -np.inf
        elif near is not None and near in groups:
            where = list(other.placement.nodes)
            scores[where] = np.where(scores[where] < 0, -np.inf, TOGETHER)
    # In an imagined future, a node without jobs has none of the group's either.
    scores[np.asarray(state.jobs) == 0] = 0
    return scores if scores.any() else None


@hookimpl
def rota_request_fields() -> list[str]:
    return ["affinity", "anti_affinity"]
