"""The agent's part in keeping jobs apart: it decides what holds each, and remembers that."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from rota_node import addresses, cgroups, devices, namespaces, topology
from rota_node.binding import keep_mpirun_from_binding
from rota_node.cards import Card
from rota_node.cores import Cores, Holding, slots_of
from rota_node.gpus import HostGpus, match
from rota_node.messages import (
    Adjust,
    Bound,
    Confinement,
    ConfineRules,
    Launch,
    LaunchStep,
    NodeCpus,
    NodeGpus,
)
from rota_node.spool import Key, Spool
from rota_node.topology import Slot


def why_pretended(played: int, node: NodeCpus) -> str:
    """Nothing for a real node."""
    if played > 1:
        return f"one agent plays {played} nodes"
    if node["count"] > (has := os.cpu_count() or 1):
        return f"it declares {node['count']} CPUs, and the host has {has}"
    return ""


def wants_addresses(rules: ConfineRules) -> bool:
    return os.getuid() == 0 if rules["addresses"] is None else rules["addresses"]


class Confiner:
    def __init__(
        self,
        spool: Spool,
        gpus: HostGpus,
        on_move: Callable[[Key, list[Slot]], object],
        report: Callable[[Bound], object],
    ) -> None:
        self._spool, self._gpus, self._on_move, self._report = spool, gpus, on_move, report
        self.nodes: dict[str, None] = {}
        """Those that this agent plays."""
        self._cores = Cores()
        self._node: NodeCpus | None = None
        self._slots: list[Slot] = []
        self._closed: dict[Key, list[str]] = {}
        """The GPU files that each job cannot open."""
        self._address_problem: str | None = None

    @cached_property
    def _threads(self) -> list[Slot]:
        return topology.threads()

    def learn(self, node: NodeCpus) -> None:
        if node != self._node and len(self.nodes) == 1:
            self._node = node
            self._slots, self._cores.offered = slots_of(node, self._threads)

    def tell_all(self) -> None:
        for key in self._cores:
            self._tell(key)

    def _tell(self, key: Key, unless: str = "") -> None:
        own = set(self._cores[key].slots)
        mask = f"{sum(1 << at for at, slot in enumerate(self._slots) if slot in own):x}"
        if mask not in (unless, "0"):
            nodes = list(self.nodes)
            self._report(
                Bound(kind="bound", nodes=nodes, job=key.job, attempt=key.attempt, mask=mask)
            )

    def provide_addresses(self, rules: ConfineRules) -> str:
        """Returns why the nodes have none, if they should."""
        if self._address_problem is None and wants_addresses(rules):
            names, copy = addresses.lacking(self.nodes), Path(self._spool.folder, "hosts")
            self._address_problem = addresses.provide(names, copy) if names else ""
        return self._address_problem or ""

    def plan(self, key: Key, order: Launch) -> Confinement:
        delegated = cgroups.prepared(order["rules"]["cgroup"])
        plan = Confinement(cgroup=delegated.path, memory="memory" in delegated.controllers)
        if not (rules := order["rules"].get("confine")):
            return plan
        self.provide_addresses(rules)
        name = order["nodes"][0]
        share, gpus = order["shares"][name], order.get("gpus", {}).get(name)
        if "cpus" not in share or why_pretended(len(self.nodes), share["cpus"]["node"]):
            return plan
        if rules["bind"]:
            self.learn(share["cpus"]["node"])
            near = self._near(gpus, share.get("gpus", ()))
            plan["slots"] = self._cores.take(key, share["cpus"]["held"], near).slots
            self._tell(key, unless=share["cpus"]["mask"])
            plan["cpuset"] = rules["cpuset"] and "cpuset" in delegated.controllers
            if order["batch"] and not plan["cpuset"]:
                keep_mpirun_from_binding(order["batch"])
        if gpus and rules["devices"]:
            files = devices.split(gpus, self._gpus.cards(), share.get("gpus", ()))
            self._close_gpus(key, plan, files)
        if rules["shm"] and not namespaces.refusal(hiding=False):
            plan["shm"] = not namespaces.in_shm(str(self._spool.folder))  # scripts are there
        self._save(key)
        return plan

    def _close_gpus(self, key: Key, plan: Confinement, files: devices.Split) -> None:
        numbers = files.numbers() if cgroups.can_deny_devices(plan["cgroup"]) else {}
        plan["denied"], self._closed[key] = list(numbers.values()), list(numbers)
        if len(numbers) < len(files.others) and not namespaces.refusal(hiding=True):
            plan["hidden"], plan["kept"] = files.paths(), list(files.own)
            self._closed[key] = list(files.others)

    def _near(self, node: NodeGpus | None, numbers: Sequence[int]) -> list[list[int]]:
        """The CPUs near each of these GPUs: by gres.conf's `Cores`, or else by the kernel."""
        if not node or not numbers:
            return []
        cards, cores = match(node, self._gpus.cards()), topology.whole_cores(self._threads)
        found = (
            topology.cpus_of(cores[at] for at in gpu.get("cores", ()) if at < len(cores))
            or _local_cpus(cards.get(gpu["number"]))
            for gpu in node["gpus"]
            if gpu["number"] in numbers
        )
        return list(filter(None, found))

    def plan_step(self, key: Key, order: LaunchStep) -> None:
        for node, tasks in order["tasks"].items() if key in self._cores else ():
            for task in tasks:
                if numbers := task.get("gpus"):
                    task["near"] = self._near(order.get("gpus", {}).get(node), numbers)

    def closed_to(self, key: Key) -> Sequence[str]:
        return self._closed.get(key, ())

    def adjust(self, key: Key, order: Adjust) -> None:
        if (holding := self._cores.get(key)) and order["revision"] > holding.revision:
            holding.revision, holding.suspended = order["revision"], order["suspended"]
            self._cores[key] = self._cores.pop(key)  # if one has to move, it is this one
            self._save(key)
            self.settle()

    def release(self, key: Key) -> None:
        self._closed.pop(key, None)
        if self._cores.pop(key, None):
            self.settle()

    def settle(self) -> None:
        for key in self._cores.settle():
            self._save(key)
            self._tell(key)
            self._on_move(key, self._cores[key].slots)

    def _save(self, key: Key) -> None:
        holding, closed = self._cores.get(key), self._closed.get(key)
        if holding or closed:
            with contextlib.suppress(OSError):  # the job's supervisor reports a full disk
                self._spool.note(key, {"cores": holding and asdict(holding), "closed": closed})

    def adopt(self, keys: Iterable[Key]) -> None:
        """Jobs of a release that confined nothing have no note, and stay as they are."""
        for key in keys:
            note = self._spool.noted(key)
            self._closed[key] = note.get("closed") or []
            if saved := note.get("cores"):
                self._cores[key] = Holding(**saved | {"slots": topology.slots_from(saved["slots"])})
                self._on_move(key, self._cores[key].slots)  # the last agent may not have told it


def _local_cpus(card: Card | None) -> list[int]:
    if not card or not card.bus:
        return []
    return topology.read_cpu_list(Path("/sys/bus/pci/devices", card.bus, "local_cpulist"))
