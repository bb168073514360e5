"""Nodes that one user has to themselves, by `ExclusiveUser` or `--exclusive=user`."""

from collections.abc import Iterable, Sequence

from rota.api import Free, Holdings, Job, NodeSet


def excluded_nodes(
    job: Job,
    state: Free,
    candidates: NodeSet,
    private: Sequence[str],
    exclusive_users: Iterable[str],
) -> NodeSet | None:
    """The candidates that a job may not share with the other users who are on them.

    `private` are the partitions with `ExclusiveUser`. `exclusive_users` have used the option.
    """
    if job.spec.exclusive != "user" and not (private and job.partition in private):
        if not (owned := _owned(state.usage, private, exclusive_users)):
            return None
        candidates &= NodeSet(owned)
    excluded = candidates - state.idle
    # A full node needs no ruling out, unless its CPUs can be shared.
    if not (excluded if job.shape.share > 1 else excluded & state.open):
        return None
    jobs, mine = state.jobs, state.usage.of_user(job.user).on_node
    return excluded - NodeSet.of([node for node, count in mine.items() if jobs[node] <= count])


def _owned(usage: Holdings, private: Sequence[str], exclusive_users: Iterable[str]) -> int:
    """As the bits of a NodeSet: it is asked for every placement, and is usually empty."""
    owned = 0
    for name in private:
        owned |= int(NodeSet.of(usage.of(partition=name).on_node))
    for user in exclusive_users:
        for job in usage.of(user=user).running.values():
            if job.spec.exclusive == "user" and job.placement:
                owned |= int(job.placement.node_set)
    return owned
