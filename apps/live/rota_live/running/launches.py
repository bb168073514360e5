"""Turns a job that the engine has started into the order that launches it."""

import os
from collections.abc import Iterable

from rota.model.cluster import UNLIMITED, Node
from rota.model.dispatch import Batch, Launch, Rules, Share, TimeWarning
from rota.model.job import Job
from rota.model.site import Site
from rota_live.running import gpus, variables
from rota_live.running.file_patterns import output_paths
from rota_live.running.scheduler import Scheduler
from rota_live.running.state import Part, Run
from rota_node.plugin import NodeSettings

_DEFAULTS = {"TMPDIR": "/tmp", "PATH": f"/usr/local/bin:{os.defpath}"}


class Launches:
    """Made anew for each site."""

    def __init__(self, scheduler: Scheduler, site: Site) -> None:
        self._scheduler, self.site = scheduler, site
        self.settings = settings = self.site.settings(NodeSettings)
        self.nodes = {node.name: node for node in self.site.cluster.nodes}
        self._rules = Rules(
            kill_wait=settings.kill_wait,
            prolog=settings.prolog or None,
            epilog=settings.epilog or None,
            script_timeout=settings.prolog_epilog_timeout,
            poll=settings.memory_poll_interval,
            cgroup=settings.cgroup_root or None,
        )
        self._devices: dict[str, dict[str, list[int]]] = {}

    def _devices_of(self, node: Node) -> dict[str, list[int]]:
        if node.name not in self._devices:
            self._devices[node.name] = gpus.devices(self.site, node)
        return self._devices[node.name]

    def gpu_name(self, node: str, number: int) -> str:
        """Such as `gpu:a100`."""
        devices = self._devices_of(self.nodes[node]) if node in self.nodes else {}
        return max((name for name in devices if number in devices[name]), default="gpu")

    def has_gpus(self, name: str) -> bool:
        return name in self.nodes and gpus.has_gpus(self.nodes[name])

    def part(self, job: Job, index: int, gpus_taken: Iterable[int]) -> Part:
        """What the job has on the node at this place in its placement."""
        placement = job.placement
        assert placement is not None
        node = self.site.cluster.nodes[placement.nodes[index]]
        wanted = placement.gres[index] if placement.gres else None
        return Part(
            node=node.name,
            cpus=placement.cpus[index],
            tasks=placement.tasks[index],
            memory=placement.memory[index] if placement.memory else 0,
            gpus=gpus.choose(self._devices_of(node), wanted, gpus_taken) if wanted else [],
        )

    def time_left(self, job: Job) -> float | None:
        if job.time_limit >= UNLIMITED:
            return None
        return job.due - (job.suspended_at or self._scheduler.now)

    def job_variables(self, job: Job, run: Run) -> dict[str, str]:
        details = self._scheduler.details(job)
        known = variables.of_job(job, run, details, self.site.cluster.name)
        # So that commands inside the job find this cluster. Each host puts its own home instead.
        return known | {"ROTA_HOME": str(self._scheduler.home.path)}

    def _enforces_memory(self, name: str) -> bool:
        """A node that declares no RealMemory has Slurm's 1 MB, which is no real limit."""
        return self.settings.enforce_memory and name in self.nodes and self.nodes[name].memory > 1

    def order(self, job: Job, run: Run, nodes: list[str]) -> Launch:
        details, addressed = self._scheduler.details(job), set(nodes)
        shares = {
            part.node: Share(
                boot=run.waiting[part.node],
                memory=part.memory if self._enforces_memory(part.node) else 0,
                variables=variables.of_node(part, index, self.has_gpus(part.node)),
            )
            for index, part in enumerate(run.parts)
            if part.node in addressed
        }
        head, warning = run.parts[0].node, None
        if asked := details.signal:
            warning = TimeWarning(signal=asked.number, before=asked.before, batch=asked.batch)
        runs_script = job.spec.type == "batch" and head in shares
        return {
            "kind": "launch",
            **run.address(nodes),
            "owner": {"user": job.user, "uid": details.uid, "gid": details.gid},
            "variables": self.job_variables(job, run),
            "shares": shares,
            "batch": self._batch(job, head) if runs_script else None,
            "time_left": self.time_left(job),
            "warning": warning,
            "rules": self._rules,
        }

    def _batch(self, job: Job, node: str) -> Batch:
        details = self._scheduler.details(job)
        script, environment = self._scheduler.payload(job)
        stdin, stdout, stderr = output_paths(job, details, node)
        return Batch(
            node=node,
            script=script,
            argv=list(details.arguments),
            directory=details.work_dir,
            environment=_DEFAULTS | variables.without_job(environment) | {"ENVIRONMENT": "BATCH"},
            umask=details.umask,
            append=self.settings.job_file_append if details.append is None else details.append,
            limits=dict(details.limits),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
        )
