"""The unfinished jobs that the caller may see, and what the scheduler makes of them."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rota.api import Free, Job
from rota.runtime import Engine, Explanation, Standing
from rota_live.calls.privacy import Privacy


class QueueView:
    def __init__(self, engine: Engine, privacy: Privacy) -> None:
        self._engine, self._privacy = engine, privacy
        self.wait_of = engine.wait_of
        """Why a pending job waits."""
        self.priority_of = engine.priority_of
        """A job's priority: in its first partition while it is pending, and 0 if held."""
        self.dependencies_of = engine.dependencies_of
        """A pending job's unmet dependencies, as Slurm prints them."""
        self.requested_billing = engine.requested_billing
        """The billing of what a job asks for, as in ReqTRES."""

    def _shown(self, jobs: Collection[Job]) -> Collection[Job]:
        privacy = self._privacy
        return list(filter(privacy.shows_job, jobs)) if "jobs" in privacy.hidden else jobs

    @property
    def jobs(self) -> Collection[Job]:
        """In order of submission."""
        return self._shown(self._engine.jobs.values())

    @property
    def running(self) -> Collection[Job]:
        return self._shown(self._engine.running)

    def expected_starts(self) -> dict[int, int]:
        """When pending jobs are planned to start, by id. It makes a whole plan, so ask once."""
        jobs, shows = self._engine.jobs, self._privacy.shows_job
        return {n: start for n, start in self._engine.expected_starts().items() if shows(jobs[n])}

    def priorities(self) -> list[Standing]:
        """Each pending job's priority and factors, in each of its partitions."""
        return [row for row in self._engine.priorities() if self._privacy.shows_job(row.job)]

    def explain(self, job: Job) -> Explanation:
        """All that is known of why a pending job waits."""
        facts = self._engine.explain(job)
        if "nodes" in self._privacy.hidden:
            suited = facts.funnel[:-2]  # The last two go by the nodes' states.
            facts = replace(facts, funnel=suited, free=Free(facts.free.cluster))
        return replace(facts, ahead=list(self._shown(facts.ahead)))

    def array_size(self, array_id: int) -> int:
        """How many of an array's tasks are unfinished."""
        return len(self._shown(self._engine.array(array_id).values()))

    @property
    def priority_weights(self) -> Mapping[str, float]:
        return self._engine.assembly.priority.options.weights

    @property
    def priority_policies(self) -> list[str]:
        """The site's policies that add a factor of their own."""
        return [hook.plugin for hook in self._engine.assembly.hooks["rota_priority_factor"]]
