"""Turns a step that has been laid out into the order for its nodes and the setup for its srun."""

import hashlib
import os
from itertools import groupby
from typing import Any

from rota.api import Job
from rota_live.calls.call import Call
from rota_live.calls.identity import limits_of
from rota_live.interactive.gpu_binding import binding_of, bound
from rota_live.interactive.step_layout import ranks_of
from rota_live.running import variables
from rota_live.running.file_patterns import expand, names_each_task
from rota_live.running.runner import Runner
from rota_live.running.state import Part, Run, Step
from rota_node.messages import LaunchStep, Pmix, Program, StepCpus, Task
from rota_slurm.sbatch import Submission

_OF_THIS_STEP = ("SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS", "SLURM_SHARDS_ON_NODE")
"""Where the step has no GPUs, those of the script that runs it must not show through."""
_SRUNS_ADDRESS = "SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"


class StepPlan:
    """It follows from the call and the step alone, so a restarted controller makes the same."""

    def __init__(
        self, call: Call, submission: Submission, runner: Runner, job: Job, run: Run, step: Step
    ) -> None:
        self._submission, self._launches = submission, runner.launches
        self._job, self._run, self._step = job, run, step
        options = submission.run
        self._ranks = ranks_of(step.parts, submission)
        programs = options.programs
        self._commands = programs.commands(sum(map(len, self._ranks))) if programs else []
        self._directory = os.path.join(call.cwd, options.chdir) if options.chdir else call.cwd
        self._client_files: dict[int, dict[int, str]] = {1: {}, 2: {}}
        self._tasks = {part.node: self._tasks_on(index) for index, part in enumerate(step.parts)}
        append = options.open_mode == "append"
        self._program = Program(
            argv=list(options.command[1:] if programs else options.command),
            directory=self._directory,
            environment=self._environment(call, runner.link.one_host),
            umask=call.job_umask,
            append=append if options.open_mode else self._launches.settings.job_file_append,
            limits=limits_of(call.caller, self._launches.site, options.propagate),
        )
        self._launches.add_task_scripts(self._program)
        if options.task_prolog and options.task_prolog.lower() != "none":
            self._program["prolog"] = options.task_prolog
        if options.task_epilog and options.task_epilog.lower() != "none":
            self._program["epilog"] = options.task_epilog

    def setup(self) -> dict[str, Any]:
        options, step = self._submission.run, self._step
        return {
            "step": f"{self._run.job}.{step.number}",
            "ranks": {p.node: ranks for p, ranks in zip(step.parts, self._ranks, strict=True)},
            "files": self._client_files,
            "append": self._program["append"],
            "label": options.label and not options.pty,
            "unbuffered": options.unbuffered,
            "pty": options.pty,
            "quiet": options.quiet,
            "verbose": options.verbose,
            "ignored_signals": options.ignored_signals,
            "kill_on_bad_exit": self._launches.settings.kill_on_bad_exit
            if options.kill_on_bad_exit is None
            else options.kill_on_bad_exit,
            "wait": options.wait_after_first_exit,
        }

    def order(self, terminal: list[int]) -> LaunchStep:
        step, spec = self._step, self._submission.spec
        limited = step.client != self._run.client and (spec.time_limit or 0) > 0
        return {
            "kind": "launch_step",
            **self._run.address(list(step.waiting)),
            "step": step.number,
            "program": self._program,
            "tasks": self._tasks,
            "gpus": self._launches.node_gpus(self._tasks),
            "cpus": self._cpus(),
            "size": sum(part.tasks for part in step.parts),
            "terminal": terminal if self._submission.run.pty else None,
            "pmi": self._process_mapping(),
            "pmix": self._pmix(),
            "time_left": spec.time_limit if limited else None,
        }

    def _cpus(self) -> StepCpus:
        spec, asked = self._submission.spec, self._submission.run.cpu_bind
        of_job = {part.node: part for part in self._run.parts}
        choice = self._launches.confining.task_binding(asked, self._job.partition, self._tasks)
        return StepCpus(
            counts={
                part.node: self._usable_cpus(part, of_job[part.node])
                for part in self._step.parts
                if part.cpus < of_job[part.node].cpus
            },
            overlap=self._step.overlap,
            per_task=spec.cpus_per_task or 1,
            threads=spec.threads_per_core,
            bind=choice[0],
            otherwise=choice[1],
            verbose=choice[2],
        )

    def _usable_cpus(self, part: Part, of_job: Part) -> int:
        return part.cpus * self._launches.usable_cpus(self._job, of_job) // max(of_job.cpus, 1)

    def _environment(self, call: Call, one_host: bool) -> dict[str, str]:
        options = self._submission.run
        passed = options.environment(call.env)
        own = {name: value for name, value in passed.items() if name.startswith("SLURM_")}
        own = {name: value for name, value in own.items() if name not in _OF_THIS_STEP}
        # Within the job, what its script has set or removed stands.
        inside = call.env.get("SLURM_JOB_ID") == str(self._job.id)
        return {
            **(dict.fromkeys(_SRUNS_ADDRESS, "127.0.0.1") if one_host else {}),
            "PATH": call.env.get("PATH", os.defpath),
            "TMPDIR": "/tmp",
            **variables.of_login(call.caller.uid, options.export, passed),
            **variables.without_job(passed),
            **{n: v for n, v in self._run.variables.items() if not (inside and n in passed)},
            **self._launches.job_variables(self._job, self._run),
            **(own if inside else {}),
            **variables.of_step(self._step, self._submission, call.job_umask),
        }

    def _tasks_on(self, index: int) -> list[Task]:
        part, ranks = self._step.parts[index], self._ranks[index]
        of_job = next(whole for whole in self._run.parts if whole.node == part.node)
        launches, declined = self._launches, self._submission.run.no_gpus
        gpus = [] if declined else part.gpus or of_job.gpus
        visible = bound(binding_of(self._submission), gpus, part.tasks)
        cpus = self._usable_cpus(part, of_job)
        share = {} if declined else launches.share_variables(of_job)
        tasks = []
        for local, rank in enumerate(ranks):
            known = variables.of_task(part, index, ranks, local, cpus) | share
            if launches.gpus_on(part.node):
                known |= variables.of_step_gpus(gpus, visible[local])
            where: dict[str, str | int] = {
                "s": self._step.number,
                "t": rank,
                "n": index,
                "N": part.node,
            }
            stdin, stdout, stderr = (self._stream(number, rank, where) for number in range(3))
            tasks.append(
                Task(rank=rank, variables=known, stdin=stdin, stdout=stdout, stderr=stderr)
            )
            if len(visible[local]) < len(of_job.gpus):
                tasks[-1]["gpus"] = visible[local]
            if self._commands:
                tasks[-1]["command"] = self._commands[rank]
        return tasks

    def _stream(self, number: int, rank: int, where: dict[str, str | int]) -> str | None:
        """The file for a task to open, or None if the stream goes by way of srun."""
        options = self._submission.run
        pattern = (options.input, options.output, options.error or options.output)[number]
        if options.pty:
            return None if rank == 0 else os.devnull
        if not pattern or pattern.lower() == "all":
            return None
        if pattern.lower() in ("none", os.devnull):
            return os.devnull
        if pattern.isdecimal() and int(pattern[:9]) < sum(map(len, self._ranks)):
            return None if int(pattern) == rank else os.devnull
        path = os.path.join(self._directory, expand(pattern, self._job, where))
        if number == 0 or (names_each_task(pattern) and not options.label):
            return path
        # One writer for a shared file, or each task would truncate what the others had written.
        self._client_files[number][rank] = path
        return None

    def _pmix(self) -> Pmix | None:
        """Also for a lone task, since Open MPI 4 does not start in a step without it."""
        options, settings = self._submission.run, self._launches.settings
        kind = options.mpi or settings.mpi_default
        shell = options.pty and sum(map(len, self._ranks)) == 1
        if not (kind.startswith("pmix") or (kind == "auto" and not shell)):
            return None
        secret = hashlib.blake2b(self._step.client.encode(), digest_size=12).hexdigest()
        return Pmix(
            name=f"rota.{self._run.job}.{self._step.number}.{secret}",
            nodes=[part.node for part in self._step.parts],
            ranks=self._ranks,
            library=settings.pmix_library,
            required=bool(options.mpi),
        )

    def _process_mapping(self) -> str | None:
        """Which ranks share a node, for MPICH: runs of (first node, nodes, ranks on each)."""
        kind = self._submission.run.mpi or self._launches.settings.mpi_default
        node_of = sorted((rank, node) for node, ranks in enumerate(self._ranks) for rank in ranks)
        if kind == "none" or (kind != "pmi2" and len(node_of) == 1):
            return None
        runs: list[list[int]] = []
        for node, same in groupby(node for _, node in node_of):
            size = len(list(same))
            if runs and runs[-1][0] + runs[-1][1] == node and runs[-1][2] == size:
                runs[-1][1] += 1
            else:
                runs.append([node, 1, size])
        return "(vector," + ",".join("({},{},{})".format(*run) for run in runs) + ")"
