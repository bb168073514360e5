"""What plugins remember across a restart, and the events that they have yet to be given.

The two are saved together, so that a restored policy is given just the events that its state lacks.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from rota.engine import snapshot
from rota.engine.assembled import Assembly
from rota.engine.parts import Parts
from rota.engine.queued import QueuedJob
from rota.errors import blame
from rota.model.job import Job, JobEvent


class PluginState:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._state = parts, parts.state
        self.undelivered: list[JobEvent] = []
        # The last that was saved outlives a plugin's failure, and a policy's being switched off.
        self._policies: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._not_restored: set[str] = set()

    def deliver(self, events: list[JobEvent]) -> None:
        for hook in self._state.assembly.hooks["rota_on_events"] if events else ():
            self._state.ask(hook, events[:])

    def save_policies(self) -> dict[str, Any]:
        for plugin, hook, call in self._state.assembly.hooks["rota_save_state"]:
            try:
                if plugin not in self._not_restored:
                    self._policies[plugin] = _copy(call())
            except Exception as error:
                self._state.fail(plugin, hook, error)
        events = [
            [event.kind, event.time, self._reference(event.job)] for event in self.undelivered
        ]
        return {"policies": dict(self._policies), "unheard": events}

    def _reference(self, job: Job) -> int | dict[str, Any]:
        live = self._state.jobs.get(job.id) is job
        return job.id if live else snapshot.save_job(self._parts, cast(QueuedJob, job))

    def restore_policies(self, saved: Mapping[str, Any], jobs: Sequence[Job]) -> None:
        self._policies = dict(saved.get("policies", {}))
        if self._state.assembly.hooks["rota_on_events"] and saved.get("unheard"):
            by_id = {job.id: job for job in jobs}
            for kind, time, name in saved["unheard"]:
                job = by_id.get(name) if type(name) is int else snapshot.load_job(self._parts, name)
                if job:
                    self.undelivered.append(JobEvent(kind, time, job))
        self.give_to_policies(jobs)

    def give_to_policies(self, jobs: Sequence[Job]) -> None:
        """Give the assembly's policies what was last saved."""
        self._not_restored.clear()
        earlier = _before([*self.undelivered, *self._state.step.events], jobs)
        for plugin, hook, call in self._state.assembly.hooks["rota_restore_state"]:
            try:
                call(_copy(self._policies.get(plugin)), earlier[:])
            except Exception as error:
                self._state.fail(plugin, hook, error)
                if self._policies.get(plugin) is not None:
                    self._not_restored.add(plugin)

    def save_usage(self) -> dict[str, Any]:
        usage = self._state.assembly.usage
        try:
            self._usage = {usage.name: _copy(usage.implementation.save(self._state.now))}
        except Exception as error:
            self._state.fail(usage.name, "save", error)
        return self._usage

    def restore_usage(self, saved: Mapping[str, Any], assembly: Assembly) -> None:
        usage, self._usage = assembly.usage, dict(saved)
        try:
            if usage.name in self._usage:
                usage.implementation.restore(_copy(self._usage[usage.name]))
        except Exception as error:
            raise blame(usage.name, "restore", error) from error


def _copy(state: object) -> Any:
    return json.loads(json.dumps(state))


def _before(events: list[JobEvent], jobs: Sequence[Job]) -> list[Job]:
    """The jobs that were live before these events, and whether each had started."""
    if not events:
        return list(jobs)
    earlier = {job.id: job for job in jobs}
    for event in reversed(events):
        job = event.job
        if event.kind == "submitted":
            earlier.pop(job.id, None)
        elif event.kind == "started":
            earlier[job.id] = replace(job, state="PENDING", placement=None, start=None, end=None)
        elif event.kind in ("requeued", "ended"):
            state = "RUNNING" if job.placement else "PENDING"
            earlier[job.id] = replace(job, state=state, end=None)  # type: ignore[arg-type]
    return list(earlier.values())
