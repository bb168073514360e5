"""The agent's part in sampling: when to, and of what. It reads the cards first, then the tasks."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from rota_node.cards import Card
from rota_node.gpus import HostGpus, match
from rota_node.loop import Loop, Timer
from rota_node.messages import Family, NodeGpus, Sampled, SamplingRules
from rota_node.usage.helper import Helper
from rota_node.usage.nvml import GpuMeter
from rota_node.usage.sample import Sample
from rota_node.usage.tasks import TaskMeter

LOAD_INTERVAL = 30
"""For the host's load and free memory, where jobs are not sampled."""
GPU_PATIENCE = 2
"""Seconds after which a sample goes without the cards. If they answer later, another follows."""
PAUSE = 0.25
"""The least time between two samples, however many are asked for."""
_HANGS, _CRASHED = "NVML does not answer", "NVML has crashed or hung"


class Sampling:
    def __init__(self, loop: Loop, gpus: HostGpus, report: Callable[[Sampled], object]) -> None:
        self._loop, self._gpus, self._report = loop, gpus, report
        self._families: dict[tuple[int, int], dict[tuple[int, str], Family]] = {}
        self._tasks = Helper(loop, "rota-sampler", TaskMeter, self._finish)
        self._cards = Helper(loop, "rota-nvml", GpuMeter, self._cards_read)
        self._nodes: list[str] = []
        self._rules = SamplingRules(interval=0, gpus={})
        self._asked = 0
        self._due = self._wanted = False
        """The next sample is the periodic one; one has been asked for."""
        self._begun: Sample | None = None
        self._late_cards: dict[str, Any] | None = None
        self._next_at = 0.0
        self._timer: Timer | None = None
        self._patience: Timer | None = None

    def configure(self, nodes: list[str], rules: SamplingRules) -> None:
        self._nodes, self._rules, self._asked = nodes, rules, 0
        if self._timer:
            self._timer.cancel()
        self._tick()

    def take(self, number: int) -> None:
        """The controller wants one now."""
        self._asked = number
        self._want()

    def observe(self, report: Mapping[str, Any]) -> None:
        """Follow jobs and steps by what their supervisors report."""
        if report["kind"] == "family":
            of_job = self._families.setdefault((report["job"], report["attempt"]), {})
            of_job[report["step"], report["nodes"][0]] = cast(Family, report)
        elif report["kind"] == "step_ended":
            of_job = self._families.get((report["job"], report["attempt"]), {})
            of_job.pop((report["step"], report["nodes"][0]), None)
        elif report["kind"] == "ended":
            self._families.pop((report["job"], report["attempt"]), None)

    def close(self) -> None:
        self._tasks.close()
        self._cards.close()

    def _tick(self) -> None:
        self._timer = self._loop.later(self._rules["interval"] or LOAD_INTERVAL, self._tick)
        if self._rules["interval"]:
            self._due = True
            self._want()
        else:
            self._send(_of_host(0, periodic=False))
            if not self._cards.busy:
                self._cards.close()

    def _want(self) -> None:
        if self._nodes and not (self._wanted or self._begun):
            self._loop.later(self._next_at - time.monotonic(), self._begin)
        self._wanted = bool(self._nodes)

    def _begin(self) -> None:
        self._begun = _of_host(self._asked, periodic=self._due)
        late, self._late_cards = self._late_cards, None
        self._due = self._wanted = False
        if late or self._cards.busy:
            self._measure(late or _no_cards(_HANGS))
        elif cards := _to_read(self._rules["gpus"], self._gpus.known, alone=len(self._nodes) == 1):
            self._patience = self._loop.later(GPU_PATIENCE, self._give_up_on_cards)
            self._cards.ask(cards)
        else:
            self._measure(_no_cards(""))

    def _give_up_on_cards(self) -> None:
        self._patience = None
        self._measure(_no_cards(_HANGS))

    def _cards_read(self, answer: dict[str, Any] | None) -> None:
        if patience := self._patience:
            patience.cancel()
            self._patience = None
            self._measure(answer or _no_cards(_CRASHED))
        elif answer:
            self._late_cards, self._due = answer, bool(self._rules["interval"])
            self._want()

    def _measure(self, read: dict[str, Any]) -> None:
        assert self._begun is not None
        self._begun = self._begun._replace(gpu_problem=read["problem"])
        families = [family for of_job in self._families.values() for family in of_job.values()]
        if families or read["cards"]:
            self._tasks.ask({"families": families, "cards": read["cards"]})
        else:
            self._finish({})

    def _finish(self, measured: dict[str, Any] | None) -> None:
        assert self._begun is not None
        self._send(self._begun._replace(**measured or {}))
        self._begun, self._next_at = None, time.monotonic() + PAUSE
        if self._wanted:
            self._loop.later(PAUSE, self._begin)

    def _send(self, sample: Sample) -> None:
        self._report(Sampled(kind="sampled", nodes=self._nodes, sample=sample))


def _no_cards(problem: str) -> dict[str, Any]:
    return {"cards": [], "problem": problem}


def _of_host(answers: int, *, periodic: bool) -> Sample:
    """As in Slurm, the page cache does not count as free."""
    free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return Sample(answers, periodic, os.getloadavg()[0], free, [], [], "")


def _to_read(
    declared: Mapping[str, NodeGpus], found: Sequence[Card], *, alone: bool
) -> list[dict[str, Any]]:
    """Where no card was found, a lone node's jobs are given its numbers as they are."""
    places: dict[Card, list[tuple[str, int]]] = {}
    for node, gpus in declared.items():
        cards = match(gpus, found)
        if alone and not found:
            cards = {g["number"]: Card(vendor="nvidia", number=g["number"]) for g in gpus["gpus"]}
        for number, card in cards.items():
            places.setdefault(card, []).append((node, number))
    return [
        {"uuid": c.uuid, "bus": c.bus, "number": c.number, "mig": bool(c.profile), "places": on}
        for c, on in places.items()
        if c.vendor == "nvidia"
    ]
