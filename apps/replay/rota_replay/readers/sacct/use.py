"""What jobs used of what they held. Slurm measures that for each step."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf, isnan, nan
from sys import intern

import numpy as np

from rota_replay.accounted import Accounted
from rota_replay.readers.sacct.block import Block
from rota_replay.readers.sacct.runs import Runs
from rota_slurm.tres import parse_tres

_MEASURES = ("totalcpu", "maxrss", "tresusageintot", "tresusageinave", "tresusageinmax")
_COLUMNS = (*_MEASURES, "ntasks", "allocnodes", "elapsedraw", "elapsed")
_TIME = re.compile(r"(?:(\d{1,9})-)?(?:(\d{1,9}):)?(\d\d?):(\d\d(?:[.,]\d+)?)", re.ASCII)
_AMOUNT = re.compile(r"(\d{1,19}(?:\.\d+)?(?:[eE]\+\d\d)?)([KMGTP]?)", re.ASCII)
_TRES = re.compile(r"(?<![^,])(mem|gres/gpuutil|gres/gpumem)=([^,]*)")
_POWERS = {unit: 1024.0**n for n, unit in enumerate(("", *"KMGTP"))}
_MB = 2**20


@dataclass(slots=True)
class _Peak:
    """Steps may run at once or in turn, so a job's peak is at least that of any step, and at
    least the sum of theirs when each is spread over the job's run."""

    most: float = nan
    area: float = 0
    longest: float = 0

    def add(self, amount: float, seconds: float) -> None:
        self.most = self.most if self.most >= amount else amount
        self.area += amount * seconds
        self.longest = max(self.longest, seconds)

    def over(self, seconds: float) -> float:
        return max(self.most, self.area / max(seconds, self.longest)) if self.area else self.most

    def mean(self, seconds: float) -> float:
        """Each step counts for as long as it ran, where that is known."""
        return self.area / max(seconds, self.longest) if self.longest else self.most


@dataclass(slots=True)
class _Use:
    own_cpu: float = 0
    steps_cpu: float = 0
    peaks: dict[str, _Peak] = field(default_factory=dict)


class UseReader:
    """A job's steps may be in a later block, so its use is known only at the end."""

    def __init__(self) -> None:
        self._by_place: dict[int, _Use] = {}
        self._by_id: dict[str, _Use] = {}
        self._early: dict[str, _Use] = {}
        """Of the steps that stand before their job, as in a file that was sorted."""

    def measure(self, block: Block, jobs: Collection[int]) -> None:
        """`jobs` are the places of the rows that are no steps."""
        if not block.present(_MEASURES):
            return
        columns = (map(str.strip, block[key]) for key in ("jobid", *_COLUMNS))
        for place, label, cpu, *cells in zip(block.places.tolist(), *columns, strict=True):
            job = label.partition(".")[0]
            if place in jobs and place not in self._by_place:  # In JSON, its steps share it.
                use = self._by_place[place] = self._by_id[job] = self._early.pop(job, _Use())
                use.own_cpu = _seconds(cpu)
            else:
                use = self._by_id.get(job) or self._early.setdefault(job, _Use())
                use.steps_cpu += _seconds(cpu)
            if any(cells[:4]):
                _add_peaks(use, *cells)

    @staticmethod
    def unmeasured(block: Block, runs: Runs) -> Iterator[Accounted]:
        eligible = np.where(runs.never_eligible, inf, runs.eligible).tolist()
        partitions = map(intern, map(str.strip, block["partition"]))
        columns = eligible, runs.end.tolist(), map(_tres, block["alloctres"]), partitions
        return (Accounted(*known, nan, nan, nan, nan) for known in zip(*columns, strict=True))

    def completed(self, job: Accounted, place: int, seconds: int) -> Accounted:
        """A TotalCPU of exactly 0 is what sacct prints where it has no step to add up."""
        if not (use := self._by_place.get(place)):
            return job
        memory, gpu_memory = (
            use.peaks[name].over(seconds) if name in use.peaks else nan
            for name in ("mem", "gres/gpumem")
        )
        busy = use.peaks.get("gres/gpuutil", _Peak()).mean(seconds)
        cpu = use.own_cpu or use.steps_cpu or nan
        return Accounted(*job[:4], cpu, memory / _MB or nan, busy / 100, gpu_memory / _MB)


def _add_peaks(
    use: _Use, rss: str, total: str, mean: str, most: str, tasks: str, nodes: str, *elapsed: str
) -> None:
    """Without a total, each task is taken to use the mean, or else as much as the largest."""
    count = next((n for n in map(_amount, (tasks, nodes)) if n > 0), 1)
    amounts = {"mem": _amount(rss) * count}
    for text, times in ((most, count), (mean, count), (total, 1)):
        found = ((name, _amount(size)) for name, size in _TRES.findall(text))
        amounts |= {name: size * times for name, size in found if not isnan(size)}
    seconds = _amount(elapsed[0]) if elapsed[0].isdecimal() else _seconds(elapsed[1])
    for name, amount in amounts.items():
        if not isnan(amount):
            use.peaks.setdefault(name, _Peak()).add(amount, 0 if isnan(seconds) else seconds)


def _seconds(text: str) -> float:
    """From such as `1-02:03:04` or `03:04.567`, and otherwise 0."""
    if not (found := _TIME.fullmatch(text)):
        return 0
    days, hours, minutes, seconds = found.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(
        seconds.replace(",", ".")
    )


def _amount(text: str) -> float:
    """From such as `12316K`. A size without a unit is in bytes."""
    found = _AMOUNT.fullmatch(text)
    return float(found[1]) * _POWERS[found[2]] if found else nan


@lru_cache(maxsize=2**12)
def _tres(text: str) -> dict[str, int]:
    try:
        return {} if text.strip().endswith("+") else parse_tres(text.strip())
    except ValueError:
        return {}  # The reader of requests has dropped the row, and says why.
