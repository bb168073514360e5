"""What is true of an engine between any two steps, worked out afresh from its jobs."""

from collections import Counter

from rota.engine import Engine
from rota.model.cluster import count_gres
from rota.model.free import Free
from rota.model.job import Job


def check_invariants(engine: Engine) -> None:
    """Raise AssertionError if the engine's books do not agree with its jobs."""
    holders = [job for job in engine.jobs.values() if job.placement]
    for job in holders:
        _check_placement(job, engine)
    _check_free(engine, holders)
    _check_counters(engine, holders)
    _check_queue(engine)
    _check_estimates(engine)


def _check_placement(job: Job, engine: Engine) -> None:
    placement, shape = job.placement, job.shape
    assert placement is not None
    assert placement.total_cpus >= shape.cpus, f"job {job.label} has too few CPUs"
    assert len(placement.nodes) >= shape.min_nodes, f"job {job.label} has too few nodes"
    assert shape.required <= placement.node_set, f"job {job.label} lacks a node that it named"
    assert not shape.excluded & placement.node_set, f"job {job.label} has an excluded node"
    for node in placement.nodes:
        state, _ = engine.out_of_service.get(node, ("UP", ""))
        assert state != "DOWN", f"job {job.label} is on a node that is down"


def _check_free(engine: Engine, holders: list[Job]) -> None:
    free, cluster = engine.free, engine.free.cluster
    expected = Free(cluster).imagine()
    for job in holders:
        assert job.placement is not None
        expected.take(job.placement, job.shape.licenses)
        if job.lent_cpus:
            expected.release_cpus(job.placement)
    for name in ("cpus", "memory", "jobs", "shared", "gres", "licenses", "idle", "open"):
        assert getattr(free, name) == getattr(expected, name), f"the free {name} do not add up"
    assert free.total_cpus == sum(max(cpus, 0) for cpus in free.cpus)

    most = max((job.shape.share for job in holders), default=1)
    for node, name in enumerate(cluster.nodes.names):
        assert free.shareable_cpus(node, most) >= 0, f"{name} has given out too many CPUs"
        assert free.memory[node] >= 0, f"{name} has given out too much memory"
        assert all(left[node] >= 0 for left in free.gres.values()), f"{name} is short of GRES"
    assert min(free.licenses.values(), default=0) >= 0, "too many licences are given out"


def _check_counters(engine: Engine, holders: list[Job]) -> None:
    running = {job.id for job in holders if job.suspended_at is None}
    assert {job.id for job in engine.running} == running, "the running jobs do not add up"
    assert [job.due for job in engine.running] == sorted(job.due for job in engine.running)
    for user, submitted in Counter(job.user for job in engine.jobs.values()).items():
        held = engine.holdings.of_user(user)
        placements = [job.placement for job in holders if job.user == user and job.placement]
        assert (held.submitted, held.jobs) == (submitted, len(placements)), f"{user}'s jobs"
        assert held.cpus == sum(p.total_cpus for p in placements), f"{user}'s CPUs"
        assert held.gpus == sum(count_gres(g, "gpu") for p in placements for g in p.gres)
        assert held.on_node == Counter(node for p in placements for node in p.nodes)
    for partition in engine.free.cluster.partitions:
        inside = [job for job in holders if partition in _partitions(job)]
        assert engine.holdings.of_partition(partition).jobs == len(inside), f"{partition}'s jobs"
    accounts = engine.assembly.site.accounts
    for account in {job.account for job in engine.jobs.values() if job.account}:
        inside = [job for job in holders if account in accounts.account_lineage(job.account)]
        assert engine.holdings.of_account(account).jobs == len(inside), f"{account}'s jobs"


def _check_estimates(engine: Engine) -> None:
    state = engine._parts.state
    ending = state.allocations.ending
    assert Counter(ending) == Counter(engine.running), "the expected ends do not add up"
    assert [job.expected_end for job in ending] == sorted(job.expected_end for job in ending)
    early = [job for job in ending if job.expected_end < job.due]
    assert state.allocations.ending_early == early
    for job in ending:
        assert min(engine.now, job.due) <= job.expected_end <= job.due, f"job {job.label}'s end"
    for job in (*ending, *state.queue.rows):
        assert min(1, job.time_limit) <= job.estimate <= job.time_limit, f"job {job.label}'s run"
    assert state.queue.view().estimate.tolist() == [row.estimate for row in state.queue.rows]


def _partitions(job: Job) -> tuple[str, ...]:
    return (job.placement and job.placement.partitions) or (job.partition,)


def _check_queue(engine: Engine) -> None:
    queue = engine._parts.state.queue
    pending = [job for job in engine.jobs.values() if job.state == "PENDING"]
    assert {row.id for row in queue.rows} == {job.id for job in pending}, "the queue has lost a job"
    assert queue.view().id.tolist() == [row.id for row in queue.rows], "a row has another's columns"
    assert queue.view().association.tolist() == [row.association for row in queue.rows]
    assert set(queue.order) == {row for row in queue.rows if row.ready}
    assert [queue.position(row) for row in queue.order] == list(range(len(queue.order)))
    stretches = [(row.kind, row.array_id, row.task_of) for row in queue.order]
    assert len(queue._breaks) <= len(stretches)
    for position, breaks in enumerate(queue._breaks):
        assert breaks or (position and stretches[position - 1] == stretches[position])
    assert queue.ready_shapes == Counter(row.job_class.cache for row in queue.order)
    for job in pending:
        assert engine.wait_of(job).reason, f"job {job.label} waits for no reason"
