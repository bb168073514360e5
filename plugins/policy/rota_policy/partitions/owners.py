"""Nodes that one user has to themselves, by `ExclusiveUser` or `--exclusive=user`."""

from collections.abc import Iterable, Sequence

from rota.api import Free, Holdings, Job, NodeSet


def excluded_nodes(
    job: Job,
    state: Free,
    candidates: NodeSet,
    private: Sequence[str],
    exclusive_users: Iterable[str],
) -> NodeSet:
    """The candidates that a job may not share with the other users who are on them.

    `private` are the partitions with `ExclusiveUser`. `exclusive_users` have used the option.
    """
    excluded = candidates - state.idle
    if excluded and job.spec.exclusive != "user" and job.partition not in private:
        excluded &= _owned(state.usage, private, exclusive_users)
    # A full node needs no ruling out, unless its CPUs can be shared.
    if not (excluded if job.shape.share > 1 else excluded & state.open):
        return NodeSet()
    jobs, mine = state.jobs, state.usage.of_user(job.user).on_node
    return excluded - NodeSet.of([node for node, count in mine.items() if jobs[node] <= count])


def _owned(usage: Holdings, private: Sequence[str], exclusive_users: Iterable[str]) -> NodeSet:
    owned = NodeSet()
    for name in private:
        owned |= NodeSet.of(usage.of_partition(name).on_node)
    for user in exclusive_users:
        for job in usage.of_user(user).running.values():
            if job.placement and job.spec.exclusive == "user":
                owned |= job.placement.node_set
    return owned
