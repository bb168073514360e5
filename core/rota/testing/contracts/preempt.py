"""The contract of `PreemptType`."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import ClassVar

from rota.assembly.optional import options_of
from rota.model.job import Job
from rota.roles import PreemptType
from rota.testing.contracts.base import Contract, require


class PreemptContract(Contract):
    """Jobs come in the partitions `main` and `urgent`, and in the QOS `normal` and `high`."""

    _role = "preempt"
    _needs: ClassVar[Mapping[str, object]] = {"PreemptMode": "REQUEUE"}

    def _running(self) -> tuple[PreemptType, Sequence[Job]]:
        simulation = self._simulation()
        for partition, qos, user in product(
            simulation.site.cluster.partitions, self.accounts.qos, ("ann", "bob", "cat")
        ):
            simulation.submit(f"-c 1 -t 60 -p {partition} --qos {qos}", user=user, runtime=3600)
            simulation.advance(1)
        running = [job for job in simulation.jobs if job.state == "RUNNING"]
        return self._implementation(simulation), running

    def _displaced(self) -> dict[int, list[int]]:
        implementation, running = self._running()
        return {
            job.id: [v.job.id for v in implementation.victims(job, _others(job, running), 100)]
            for job in running
        }

    def test_somebody_can_be_displaced(self) -> None:
        require(
            any(self._displaced().values()),
            "nobody may displace anybody: set `conf`, `settings` or `accounts` so that some may",
        )
        options = options_of("preempt", self._running()[0])
        require(not options.inert, "it says `inert`, but has victims")

    def test_may_preempt_marks_those_with_victims(self) -> None:
        simulation, (implementation, running) = self._simulation(), self._running()
        if (may_preempt := options_of("preempt", implementation).may_preempt) is None:
            return
        for job in running:
            simulation.submit(job.spec.replace(hold=True))
        marks = may_preempt(simulation._engine._parts.state.queue.view())
        for marked, (id, victims) in zip(marks, self._displaced().items(), strict=True):
            require(marked or not victims, f"`may_preempt` leaves out job {id}, which has victims")

    def test_victims_are_among_the_jobs_offered(self) -> None:
        implementation, running = self._running()
        for job, offered in product(running, (running, running[::2], running[1::2], [])):
            among = _others(job, offered)
            victims = implementation.victims(job, among, 100)
            named = [victim.job.id for victim in victims]
            require(set(named) <= {other.id for other in among}, "a victim was not offered")
            require(len(set(named)) == len(named), "a victim is named twice")
            for victim in victims:
                require(victim.mode in ("CANCEL", "REQUEUE", "SUSPEND"), f"no mode {victim.mode}")
                require(victim.grace >= 0, "a grace time is negative")

    def test_no_jobs_displace_each_other_in_a_ring(self) -> None:
        """They would take turns for ever, and none would finish."""
        try:
            TopologicalSorter(self._displaced()).prepare()
        except CycleError as ring:
            raise AssertionError(f"each of the jobs {ring.args[1]} may displace another") from None


def _others(job: Job, running: Sequence[Job]) -> list[Job]:
    return [other for other in running if other is not job]
