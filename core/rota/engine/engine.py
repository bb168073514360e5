"""The engine: events in, one pass at each instant, commands out."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, cast

from rota.engine import events, snapshot, submit_rules
from rota.engine.admission import SHAPES_AT_ONCE
from rota.engine.assembled import Assembly, Hook
from rota.engine.commands import Step
from rota.engine.cycle import EngineCycle
from rota.engine.explain import Explanation, Standing, explain, standings
from rota.engine.parts import Parts
from rota.engine.plugin_state import PluginState
from rota.engine.queued import QueuedJob
from rota.engine.requests import Requests
from rota.model.job import Job
from rota.model.verdicts import Wait


class Engine:
    """Give it an instant's events with `handle`, then call `step`, and again by `next_wake`."""

    def __init__(
        self, assembly: Assembly, log_decisions: bool = False, journalled: bool = False
    ) -> None:
        """If `journalled`, policies are given a step's events only by `committed`, and new plugins
        meet a long queue's shapes over several steps: see `settling`."""
        self.assembly = assembly
        self._parts = parts = Parts(assembly)
        self._state = state = parts.state
        self._priorities = parts.priorities
        self._lifecycle, self._requests = parts.lifecycle, Requests(parts)
        self._cycle, self._log_decisions = EngineCycle(parts, log_decisions), log_decisions
        self._observers, self._journalled = assembly.hooks["rota_on_events"], journalled
        self._plugin_state = PluginState(parts)
        self._delivered = 0
        """How many of this step's events the policies have been given."""
        self._awaits_commit = self._order_mattered = False
        self._unchecked = parts.admission.unchecked
        self.jobs: Mapping[int, Job] = state.jobs
        """Unfinished jobs by id, in order of submission."""
        self.running: Sequence[Job] = state.allocations.running
        self.free, self.holdings = state.free, state.holdings
        self.out_of_service = MappingProxyType(state.availability.out_of_service)
        """The state and reason of each node that is not UP, by index."""
        self.reservations = MappingProxyType(state.availability.reservations)
        self.told = state.told
        """Policies' messages for the user of a request. Whoever sent it takes them out."""
        self.next_wake: int | None = None
        """When `step` next has work to do if no event comes first."""

    def delay_requeues(self, seconds: int) -> None:
        """Give `requeue_delay` a default."""
        if self._lifecycle.requeue_delay is None:
            self._lifecycle.requeue_delay = seconds

    def handle(self, event: events.Event, now: int) -> Sequence[Job]:
        """Apply an event and give the jobs that it touched, or raise Refused."""
        if now > (state := self._state).now:
            if state.queue.unranked < len(state.queue.rows):
                self._priorities.rank_new()
            state.now = now
        return self._requests.handlers[type(event)](event)

    def step(self, now: int) -> Step:
        """Do what is due, let the scheduler act, and give all that has been committed."""
        cycle, due = self._cycle, self._begin_step(now)
        while due:
            cycle.open()
            cycle.call(cycle.scheduler)
            due = cycle.close()
        return self._end_step()

    def step_by_hand(self, now: int) -> Generator[EngineCycle, None, Step]:
        """The same, but it pauses at each pass, for the caller to act in the scheduler's place."""
        cycle, due = self._cycle, self._begin_step(now)
        while due:
            cycle.open()
            yield cycle
            due = cycle.close()
        return self._end_step()

    def _begin_step(self, now: int) -> bool:
        """Do what comes before a pass, and say whether one is due."""
        state, priorities, cycle = self._state, self._priorities, self._cycle
        if now > state.now:
            self._advance(now)
        cycle.now = now = state.now
        if state.timers and state.timers[0][0] <= now:
            state.fire_timers()
        if state.to_review:
            self._lifecycle.review_all()
        if self._unchecked:
            self._check_shapes(SHAPES_AT_ONCE)
        # Policies learn of an end before they are asked about the job that it makes room for.
        if self._observers and (state.step.events or self._plugin_state.undelivered):
            if self._journalled:
                self._awaits_commit = True
                return False
            self.committed()
            self._delivered = len(state.step.events)
            self._plugin_state.deliver(state.step.events)
        early = state.allocations.ending_early
        if early and early[0].expected_end <= now:
            self._parts.estimates.correct()
        if state.queue.unranked < len(state.queue.rows):
            priorities.rank_new()
        order_matters = now >= priorities.due and self._order_matters()
        if order_matters or priorities.failure:
            priorities.refresh()
        due = state.caches.changed or (state.wake is not None and state.wake <= now)
        due = due and not self._unchecked
        self._order_mattered = order_matters and not due
        return due

    def _end_step(self) -> Step:
        state, priorities = self._state, self._priorities
        now, wake = state.now, state.wake
        if state.timers and (wake is None or state.timers[0][0] < wake):
            wake = max(state.timers[0][0], now + 1)
        early = state.allocations.ending_early
        if early and (wake is None or early[0].expected_end < wake):
            wake = max(early[0].expected_end, now + 1)
        if self._awaits_commit or self._unchecked:
            wake, self._awaits_commit = now, False
        elif priorities.periodic and (self._order_mattered or self._order_matters()):
            calculation = priorities.due if priorities.due > now else priorities.next_calculation()
            if wake is None or calculation < wake:
                wake = calculation
        self.next_wake = wake
        if self._observers:
            first, self._delivered = self._delivered, 0
            if self._journalled:
                self._plugin_state.undelivered += state.step.events
            else:
                self._plugin_state.deliver(state.step.events[first:])
        step, state.step = state.step, Step([], [], [], [])
        return step

    def committed(self) -> bool:
        """Give policies the events of the steps so far. If there were any, `step` again."""
        events, self._plugin_state.undelivered = self._plugin_state.undelivered, []
        self._plugin_state.deliver(events)
        return bool(events)

    def reconsider(self) -> None:
        """Ask plugins again about the jobs that wait because one of them failed."""
        self._parts.admission.forget_failures()
        for job in list(self._state.jobs.values()):
            waits = (row.never_runnable for row in (job, *job.others) if job.state == "PENDING")
            if any(wait and wait.reason == "PluginFailure" for wait in waits):
                self._lifecycle.readmit(job)
        self._state.caches.invalidate_fits()

    def amend(self, event: events.Submit | events.Modify, now: int) -> None:
        """Change an event as `rota_job_submit` would, ahead of `handle`. Raises Refused."""
        self._advance(now)
        job = self._state.jobs.get(event.job) if isinstance(event, events.Modify) else None
        submit_rules.amend(self._state, event, job)

    def update_associations(self, assembly: Assembly, now: int) -> None:
        """Go on with an assembly whose site differs only in who has an association.

        The jobs stay where they are. Plugins are promised that a site never changes, so the new
        assembly's take over the state of the old. If that raises, nothing has changed.
        """
        parts, state, plugins = self._parts, self._state, self._plugin_state
        self._advance(now)
        self._priorities.rank_new()
        plugins.restore_usage(plugins.save_usage(), assembly)
        plugins.save_policies()
        unassociated = {row.id for row in state.queue.rows if row.association < 0}
        self.assembly = state.assembly = assembly
        parts.priorities.bind()
        parts.placing.bind()
        parts.estimates.bind()
        self._cycle = EngineCycle(parts, self._log_decisions)
        self._observers = assembly.hooks["rota_on_events"]
        parts.admission.renumber()
        plugins.give_to_policies(list(state.jobs.values()))
        parts.admission.revalidate_shapes()
        self._check_shapes(SHAPES_AT_ONCE if self._journalled else None)
        for job in state.allocations.running:
            self._lifecycle.charge(job, "start")
        for job_id in sorted(unassociated):
            self._lifecycle.readmit(state.jobs[job_id])
        self._priorities.rank_new()
        parts.priorities.recalculate()
        state.queue.arrived = state.queue.order[:]
        state.caches.invalidate_fits()

    def _check_shapes(self, most: int | None = None) -> None:
        for job in self._parts.admission.check_shapes(most):
            self._lifecycle.readmit(job)

    def _advance(self, now: int) -> None:
        if now > self._state.now:
            self._priorities.rank_new()
            self._state.now = now

    def _order_matters(self) -> bool:
        """Whether a change of priorities could matter at once."""
        if self._priorities.cannot_defer:
            return bool(self._state.queue.rows)
        return not self._cycle.nothing_fits

    @property
    def now(self) -> int:
        return self._state.now

    @property
    def settling(self) -> bool:
        """Whether new plugins have yet to meet some shapes. Until then nothing starts."""
        return bool(self._unchecked)

    @property
    def has_timers(self) -> bool:
        """Whether a begin time, a gate or a reservation is still to come."""
        return bool(self._state.timers)

    def array(self, array_id: int) -> Mapping[int, Job]:
        """An array's unfinished tasks by number."""
        tasks = self._state.arrays.get(array_id)
        return tasks.by_number if tasks else {}

    def wait_of(self, job: Job) -> Wait:
        """Why a pending job waits."""
        return self._parts.pending.wait_of(cast(QueuedJob, job))

    def never_runnable(self, job: Job) -> Wait | None:
        """Why a pending job can run in none of its partitions, as things are configured."""
        rows = (first := cast(QueuedJob, job), *first.others)
        return first.never_runnable if all(row.never_runnable for row in rows) else None

    def priority_of(self, job: Job) -> int:
        """A job's latest priority: in its first partition while it is pending, and 0 if held."""
        if job.state != "PENDING":
            return job.priority
        self._priorities.refresh()
        return 0 if job.held else self._state.queue.priority(cast(QueuedJob, job))

    def priorities(self) -> list[Standing]:
        """Each pending job's priority and factors, in each of its partitions."""
        return standings(self._parts)

    def take_clipping_notice(self) -> str | None:
        """Say how many jobs' priorities have been out of range since the last call, if any."""
        return self._priorities.take_clipping_notice()

    def dependencies_of(self, job: Job) -> str:
        """A pending job's unmet dependencies as Slurm prints them, or an empty text."""
        wait = job.spec.dependencies and self._parts.dependencies.wait(cast(QueuedJob, job))
        return wait.detail if wait else ""

    def requested_billing(self, job: Job) -> float:
        """The billing of what a job asks for, as in ReqTRES."""
        return self._lifecycle.bill(job.shape.tres, cast(QueuedJob, job))

    def expected_starts(self) -> dict[int, int]:
        """When the scheduler plans to start pending jobs, by id. Some schedulers plan nothing."""
        state, scheduler = self._state, self.assembly.scheduler
        waiting = [job for job in state.jobs.values() if job.state == "PENDING"]
        if (plan := scheduler.options.plan) and not self._unchecked:
            self._priorities.refresh()
            self._cycle.now = state.now
            for job in waiting:
                job.expected_start = None
            state.ask(Hook(scheduler.name, "plan", plan), self._cycle)
        return {job.id: job.expected_start for job in waiting if job.expected_start is not None}

    def explain(self, job: Job) -> Explanation:
        """All that the engine knows of why a pending job waits."""
        self._check_shapes()
        return explain(self._parts, cast(QueuedJob, job), self.expected_starts)

    def save_job(self, job: Job) -> dict[str, Any]:
        """A job as JSON, for `restore`. Save it again whenever a step has an event of it."""
        return snapshot.save_job(self._parts, cast(QueuedJob, job))

    def save_jobs(self, jobs: Iterable[Job], as_json: bool = True) -> Iterable[dict[str, Any]]:
        """The same, but a waiting task stands for its like: `alike` has their numbers by id."""
        return snapshot.save_jobs(self._parts, cast(Iterable[QueuedJob], jobs), as_json)

    def load_job(self, saved: Mapping[str, Any]) -> Job:
        """A finished job that `save_job` saved, to look at. The engine does not take it in."""
        return snapshot.load_job(self._parts, saved)

    def save(self, now: int) -> dict[str, Any]:
        """Everything but the jobs, as JSON."""
        self._advance(now)
        self._priorities.rank_new()
        saved = snapshot.save(self._parts) | {"usage": self._plugin_state.save_usage()}
        return saved | self.save_policies()

    def save_policies(self) -> dict[str, Any]:
        """The part of `save` that belongs with each step's jobs. It may replace an older one's."""
        return self._plugin_state.save_policies()

    def restore(
        self,
        saved: Mapping[str, Any] | None,
        jobs: Iterable[Mapping[str, Any]],
        now: int,
        into: Mapping[int, Job] | None = None,
    ) -> None:
        """Take over in a new engine, whose site and plugins may differ from the old one's.

        `jobs` may be newer than `saved`, and may include jobs that have ended since. `into`
        are the old engine's jobs, for a caller who holds on to them: they become the new one's.
        """
        self._advance(now)
        self._plugin_state.restore_usage((saved or {}).get("usage", {}), self.assembly)
        restore_policies = partial(self._plugin_state.restore_policies, saved or {})
        self._parts.admission.postponing = self._journalled
        snapshot.restore(self._parts, saved, jobs, into or {}, restore_policies)
        self._parts.admission.postponing = False
