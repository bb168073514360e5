"""What holds one job on this host: its cgroups, its namespaces and its CPUs.

The agent has decided what applies, in the launch's `confinement`. The job's supervisor sets that
up and stays outside, with the site's prolog and epilog.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

from rota_node import binding, cgroups
from rota_node.binding import StepBinding
from rota_node.memory import MB, MemoryLimits
from rota_node.messages import Confinement, Launch, LaunchStep
from rota_node.namespaces import Namespaces
from rota_node.topology import Slot, choose, cpus_of, slots_from


class Enclosure:
    def __init__(self, launch: Launch, mark: str) -> None:
        self._launch, self._mark = launch, mark
        self._plan: Confinement = launch.get("confinement", {})
        self.memory = MemoryLimits({n: launch["shares"][n]["memory"] for n in launch["nodes"]})
        self._cgroups: dict[str, str] = {}
        self._namespaces: Namespaces | None = None
        self._slots = slots_from(self._plan.get("slots", ()))
        self._steps: dict[int, list[int]] = {}
        """The places, among its usable slots, that each step has set aside."""

    def open(self) -> None:
        """Raises OSError: a job that is to be confined does not run unconfined."""
        plan, limits, rules = self._plan, self.memory.limits, self._launch["rules"]
        root = plan.get("cgroup")
        for index, node in enumerate(self._launch["nodes"] if root else ()):
            limit = limits.get(node, 0) if plan.get("memory") else 0
            if not (limit or plan.get("cpuset") or plan.get("denied")):
                continue
            cgroup = self._cgroups[node] = f"{root}/job-{self._mark}-{index}"
            os.makedirs(cgroup, exist_ok=True)
            if limit:
                cgroups.limit_memory(cgroup, limit, rules.get("swap_percent", 0))
                self.memory.cgroups[node] = cgroup
            if plan.get("cpuset"):
                cgroups.limit_cpus(cgroup, cpus_of(self._slots))
            if denied := plan.get("denied"):
                cgroups.deny_devices(cgroup, denied)
        if plan.get("shm") or plan.get("hidden"):
            # Just over its memory, so that a job that fills it is seen to have too much.
            size = sum(limits.values()) + MB * bool(limits) if plan.get("shm") else None
            self._namespaces = Namespaces(size, plan.get("hidden", ()), plan.get("kept", ()))

    def close(self) -> None:
        if self._namespaces:
            self._namespaces.close()
        for cgroup in self._cgroups.values():
            with contextlib.suppress(OSError):
                os.rmdir(cgroup)

    @property
    def confines(self) -> bool:
        """Whether a child has anything to enter or join."""
        return bool(self._cgroups or self._namespaces or self._slots)

    def shm_used(self) -> int:
        return self._namespaces.shm_used() if self._namespaces else 0

    def visited(self) -> contextlib.AbstractContextManager[None]:
        """The script and each step's supervisor are forked within this, and then `seal`."""
        return self._namespaces.visited() if self._namespaces else contextlib.nullcontext()

    # In a child

    @property
    def descriptors(self) -> Sequence[int]:
        """Those that `seal` needs."""
        return self._namespaces.descriptors if self._namespaces else ()

    def seal(self) -> None:
        """Not for each task, since those of a step must reach each other's memory."""
        if self._namespaces:
            self._namespaces.seal()

    def join(self, node: str, cpus: Collection[int]) -> None:
        """For each of the user's programs."""
        if cgroup := self._cgroups.get(node):
            Path(cgroup, "cgroup.procs").write_text(str(os.getpid()))
        binding.bind(0, cpus)

    def for_script(self, node: str) -> Callable[[], None] | None:
        """Each call in a child costs it the pages that it touches, so it makes as few as it can."""
        cpus = cpus_of(self._usable()) if self._slots else ()
        if not (self._cgroups or self._plan.get("hidden")):
            return partial(binding.bind, 0, cpus) if cpus else None

        def confine() -> None:
            self.seal()
            self.join(node, cpus)

        return confine

    # CPUs

    def _usable(self) -> list[Slot]:
        share = self._launch["shares"][self._launch["nodes"][0]]["cpus"]
        return binding.narrowed(self._slots, share["usable"], share["threads"])

    def bind_step(self, order: LaunchStep, node: str) -> StepBinding:
        if not self._slots or not (asked := order.get("cpus")):
            return StepBinding()
        if not self._plan.get("cpuset"):
            binding.keep_mpirun_from_binding(order["program"])
        slots, tasks = self._usable(), order["tasks"][node]
        load = [0] * len(slots)
        for place in (place for places in self._steps.values() for place in places):
            load[place] += 1
        near = dict.fromkeys(frozenset(cpus) for task in tasks for cpus in task.get("near", ()))
        places = choose(slots, asked["counts"].get(node) or len(slots), load, list(near))
        if not asked["overlap"]:
            self._steps[order["step"]] = places
        return binding.bind_tasks([slots[place] for place in places], asked, tasks)

    def release_step(self, step: int) -> None:
        self._steps.pop(step, None)

    def move(self, slots: list[Slot], pids: Iterable[int]) -> None:
        """Give the job other slots. Each thread keeps its place among them."""
        if slots == self._slots:
            return
        translate, before = binding.translation(self._slots, slots), binding.affinities(pids)
        self._slots = slots
        for cgroup in self._cgroups.values() if self._plan.get("cpuset") else ():
            with contextlib.suppress(OSError):
                cgroups.limit_cpus(cgroup, cpus_of(slots))
        for thread, cpus in before.items():
            binding.bind(thread, translate(cpus))

    def recall_strays(self, pids: Iterable[int]) -> None:
        """Without a cpuset a program can bind itself anywhere, as mpirun does."""
        if not self._slots or self._plan.get("cpuset"):
            return
        own = set(cpus_of(self._slots))
        for pid in pids:
            with contextlib.suppress(OSError):
                if not os.sched_getaffinity(pid) <= own:
                    for thread, cpus in binding.affinities([pid]).items():
                        binding.bind(thread, cpus & own or own)
