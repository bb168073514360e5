"""Turns a job that the engine has started into the order that launches it."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import islice

from rota.api import UNLIMITED, Job, Site
from rota.runtime import PARTS, WHOLE, gpus_of
from rota_live.running import gpus, variables
from rota_live.running.confining import Confining
from rota_live.running.file_patterns import output_paths
from rota_live.running.handle import ControllerHandle
from rota_live.running.link import NodeLink
from rota_live.running.state import Part, Run
from rota_node.messages import (
    Ask,
    Batch,
    CpuShare,
    Gpu,
    Launch,
    LaunchSettings,
    NodeGpus,
    Program,
    SamplingRules,
    Share,
    TimeWarning,
)
from rota_node.plugin import NodeSettings
from rota_slurm.conf import config_of

_SAMPLED_NODES = 64
"""Of the pretended nodes with GPUs that one agent plays. All have the same cards."""
_DEFAULTS = {"TMPDIR": "/tmp", "PATH": f"/usr/local/bin:{os.defpath}"}


class Launches:
    """Made anew for each site."""

    def __init__(self, controller: ControllerHandle, site: Site, link: NodeLink) -> None:
        self._controller, self.site, self._link = controller, site, link
        self.settings = settings = self.site.settings(NodeSettings)
        self.nodes = {node.name: node for node in self.site.cluster.nodes}
        self.confining = Confining(site)
        self._conf_folder = os.path.dirname(config_of(site).path or "/")
        own = {"prolog": settings.prolog_timeout, "epilog": settings.epilog_timeout}
        self._launch_settings = LaunchSettings(
            kill_wait=settings.kill_wait,
            prolog=settings.prolog or None,
            epilog=settings.epilog or None,
            script_timeout=settings.prolog_epilog_timeout,
            timeouts={which: seconds for which, seconds in own.items() if seconds},
            poll=settings.memory_poll_interval,
            cgroup=settings.cgroup_root or None,
            swap_percent=self.confining.swap_percent,
        )
        self._declared = gpus.Declared(config_of(site))

    def survey(self, nodes: list[str]) -> Ask:
        """Asks the agent of these nodes what it enforces, and has it begin to sample."""
        survey = self.confining.survey(nodes, self._declared, one_host=self._link.one_host)
        with_gpus = islice(filter(self.gpus_on, nodes), _SAMPLED_NODES)
        rules = SamplingRules(
            interval=self.settings.sample_interval, gpus=self.node_gpus(with_gpus)
        )
        return Ask(kind="check_health", nodes=nodes, survey=survey, sampling=rules)

    def add_task_scripts(self, program: Program) -> None:
        """As in Slurm, a path that is not a full one begins beside slurm.conf."""
        folder = self._conf_folder
        if self.settings.task_prolog:
            program["site_prolog"] = os.path.join(folder, self.settings.task_prolog)
        if self.settings.task_epilog:
            program["site_epilog"] = os.path.join(folder, self.settings.task_epilog)

    def gpus_on(self, node: str) -> list[Gpu]:
        return self._declared.on(self.nodes[node])["gpus"] if node in self.nodes else []

    def node_gpus(self, nodes: Iterable[str]) -> dict[str, NodeGpus]:
        return {node: self._declared.on(self.nodes[node]) for node in nodes if self.gpus_on(node)}

    def gpu_name(self, node: str, number: int) -> str:
        """Such as `gpu:a100`."""
        type_ = next((gpu["type"] for gpu in self.gpus_on(node) if gpu["number"] == number), "")
        return f"gpu:{type_}" if type_ else "gpu"

    def part(self, job: Job, index: int, others: Callable[[str], list[Part]]) -> Part:
        """What the job has on the node at this place in its placement."""
        placement = job.placement
        assert placement is not None
        node = self.site.cluster.nodes[placement.nodes[index]].name
        part = Part(
            node=node,
            cpus=placement.cpus[index],
            tasks=placement.tasks[index],
            memory=placement.memory[index] if placement.memory else 0,
        )
        # select/linear gives whole nodes, and records no GPUs.
        asked = {gres.name: gres.count for gres in job.shape.gres if gres.per == "node"}
        if any(gres.kind in PARTS for gres in job.shape.gres):
            asked.setdefault("gpu", 1)
        if held := placement.devices and placement.devices[index]:
            part.gpus = gpus.tied(self.gpus_on(node), held, others(node))
            part.shards = sum(count for count in held.values() if count != WHOLE)
            part.place = min(held) if part.shards else None
        elif wanted := placement.gres[index] if placement.gres else asked:
            part.gpus = gpus.choose(self.gpus_on(node), wanted, others(node))
        return part

    def usable_cpus(self, job: Job, part: Part) -> int:
        """A job that uses one thread of each core holds the others too, and leaves them idle."""
        threads, node = job.spec.threads_per_core, self.nodes.get(part.node)
        if not (threads and node and job.placement):
            return part.cpus
        return min(part.cpus, -(-self._held_cpus(job, part) // node.cpus_per_core) * threads)

    def _held_cpus(self, job: Job, part: Part) -> int:
        if not job.placement:
            return part.cpus
        at = bisect_left(job.placement.nodes, self.site.cluster.nodes.index_of[part.node])
        return max(job.placement.held_cpus[at : at + 1], default=part.cpus)

    def share_variables(self, part: Part) -> dict[str, str]:
        """How much of its GPU a job has, if not all."""
        if not part.shards or part.node not in self.nodes:
            return {}
        for gpu, split in zip(self.gpus_on(part.node), gpus_of(self.nodes[part.node]), strict=True):
            if gpu["number"] in part.gpus and split.shards and split.part.startswith("mps"):
                percent = max(100 * part.shards // split.shards, 1)
                return {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(percent)}
        return {"SLURM_SHARDS_ON_NODE": str(part.shards)}

    def time_left(self, job: Job) -> float | None:
        if job.time_limit >= UNLIMITED:
            return None
        return job.due - (job.suspended_at or self._controller.now)

    def job_variables(self, job: Job, run: Run) -> dict[str, str]:
        details = self._controller.details(job)
        cpus = [self.usable_cpus(job, part) for part in run.parts]
        known = variables.of_job(job, run, details, self.site.cluster.name, cpus)
        if path := config_of(self.site).path:
            known["SLURM_CONF"] = str(path)
        # So that commands inside the job find this cluster. Each host puts its own home instead.
        return known | {"ROTA_HOME": str(self._controller.home.path)}

    def _share(self, job: Job, run: Run, part: Part, index: int) -> Share:
        known = self._node_variables(job, part, index)
        share = Share(boot=run.waiting[part.node], memory=0, variables=known, gpus=part.gpus)
        if node := self.nodes.get(part.node):
            share["memory"] = self.confining.memory_limit(node, part.memory)
        if node and not (self._link.one_host and len(self.nodes) > 1):  # it may be real
            share["cpus"] = CpuShare(
                node=self.confining.cpus_of(node),
                mask=part.cpu_mask,
                held=self._held_cpus(job, part),
                usable=self.usable_cpus(job, part),
                threads=job.spec.threads_per_core,
            )
        return share

    def _node_variables(self, job: Job, part: Part, index: int) -> dict[str, str]:
        known = variables.of_node(part, index, self.usable_cpus(job, part))
        shown = variables.of_gpus(part.gpus) if self.gpus_on(part.node) else {}
        return known | shown | self.share_variables(part)

    def order(self, job: Job, run: Run, nodes: list[str]) -> Launch:
        details, addressed = self._controller.details(job), set(nodes)
        shares = {
            part.node: self._share(job, run, part, index)
            for index, part in enumerate(run.parts)
            if part.node in addressed
        }
        head, warning = run.parts[0].node, None
        if asked := details.signal:
            warning = TimeWarning(signal=asked.number, before=asked.before, batch=asked.batch)
        runs_script = job.spec.type == "batch" and head in shares
        of_srun = map(details.options.get, ("input", "output", "error"))
        streams = details.stdin, details.stdout, details.stderr, *of_srun
        paths = [os.path.join(details.work_dir, path) for path in ("", *filter(None, streams))]
        return {
            "kind": "launch",
            "nodes": nodes,
            "job": run.job,
            "attempt": run.attempt,
            "owner": {"user": job.user, "uid": details.uid, "gid": details.gid},
            "variables": self.job_variables(job, run),
            "shares": shares,
            "gpus": self.node_gpus(shares),
            "batch": self._batch(job, run, head) if runs_script else None,
            "time_left": self.time_left(job),
            "warning": warning,
            "rules": {
                **self._launch_settings,
                "confine": self.confining.rules(self._link.one_host, paths),
            },
        }

    def _batch(self, job: Job, run: Run, node: str) -> Batch:
        details = self._controller.details(job)
        script, environment = self._controller.payload(job)
        stdin, stdout, stderr = output_paths(job, details, node)
        login = variables.of_login(details.uid, details.options.get("export"), environment)
        batch = Batch(
            node=node,
            script=script,
            argv=list(details.arguments),
            directory=details.work_dir,
            environment={
                **_DEFAULTS,
                **login,
                **variables.without_job(environment),
                # Not among the order's variables, which reach the prolog, and so root.
                **run.variables,
                **variables.OF_BATCH,
            },
            umask=details.umask,
            append=self.settings.job_file_append if details.append is None else details.append,
            limits=dict(details.limits),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
        )
        self.add_task_scripts(batch)
        return batch
