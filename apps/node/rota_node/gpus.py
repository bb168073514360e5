"""Maps the controller's GPU numbers to this host's cards, for CUDA_VISIBLE_DEVICES and its kin.

The controller numbers the GPUs that slurm.conf declares, and writes those numbers into a job's
variables. Only the host knows which card each one is, and which variables its vendor reads.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from rota_node.cards import VISIBILITY_VARIABLES, Card, find
from rota_node.messages import Gpu, JobOrder, NodeGpus

VISIBLE = "CUDA_VISIBLE_DEVICES"
"""The variable in which the controller lists the numbers to show."""
_NUMBERED = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")
_FLAGS = frozenset(("nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", "no_gpu_env"))
_CACHE_SECONDS = 60


def match(node: NodeGpus, cards: Sequence[Card]) -> dict[int, Card]:
    """The card of each number that has one: by its file, else its type, else in order."""
    gpus, files = node["gpus"], node["files"]
    if len(files) >= len(gpus) and any(card.file in files for card in cards):
        cards = [card for card in cards if card.file in files]
    left = [card for card in cards if card.allowed]
    matched: dict[int, Card] = {}

    def pair(wanting: Sequence[Gpu], test: Callable[[Gpu, Card], bool]) -> None:
        for gpu in wanting:
            if gpu["number"] not in matched and (fit := [c for c in left if test(gpu, c)]):
                matched[gpu["number"]] = fit[0]
                left.remove(fit[0])

    if len(left) == len(cards):
        pair(gpus, lambda gpu, card: gpu["file"] == card.file != "")
    fitting = {gpu["type"]: sum(_is_of_type(card, gpu["type"]) for card in cards) for gpu in gpus}
    for type_ in sorted(filter(None, fitting), key=fitting.__getitem__):  # 1080ti before 1080
        alike = [gpu for gpu in gpus if gpu["type"] == type_]
        pair(alike, lambda gpu, card: gpu["type"] == card.type)
        pair(alike, lambda gpu, card: _is_of_type(card, gpu["type"]) and not card.profile)
        pair(alike, lambda gpu, card: _is_of_type(card, gpu["type"]))

    # A type that is no card's is the site's own name for one model, or a pretend node's.
    others = [gpu for gpu in gpus if not (fitting[gpu["type"]] or gpu["number"] in matched)]
    models, model_of = Counter((card.model, card.profile) for card in left), {}
    for type_, count in Counter(gpu["type"] for gpu in others if gpu["type"]).most_common():
        if enough := [model for model in models if models[model] >= count]:
            model_of[type_] = min(enough, key=models.__getitem__)
            models[model_of[type_]] -= count
    pair(others, lambda gpu, card: model_of.get(gpu["type"]) == (card.model, card.profile))
    pair(others, lambda *_: True)
    return matched


def _is_of_type(card: Card, type_: str) -> bool:
    """Sites write `rtx3090`, `RTX_3090` and `a100_80gb`. An A100 is no `a10`."""
    words = [re.findall(r"[a-z]+|[0-9]+", word) for word in re.split(r"[_-]", type_.lower())]
    patterns = [r"(?<![a-z0-9])" + r"[^a-z0-9]*".join(w) + r"(?![0-9])" for w in words if w]
    name = f"{card.model} {card.profile}".lower()
    return bool(patterns) and all(re.search(pattern, name) for pattern in patterns)


class VisibleDevices:
    """Writes the variables that make a job's cards, on one node, visible to it."""

    def __init__(self, node: NodeGpus, cards: Sequence[Card], closed: Collection[str] = ()) -> None:
        """`closed` are the device files that the job cannot open."""
        self._cards = match(node, cards)
        self._by_uuid = "env_uuid" in node["flags"]
        vendors = {f"{card.vendor}_gpu_env" for card in self._cards.values() or cards[:1]}
        self._flags = _FLAGS.intersection(node["flags"]) or vendors or {"nvidia_gpu_env"}
        # A GPU that slurm.conf only claims must not pass for one of the host's.
        missing = [gpu["number"] for gpu in node["gpus"] if gpu["number"] not in self._cards]
        beyond = max((card.number + 1 for card in cards), default=0)
        self._absent = {n: beyond + at if cards else n for at, n in enumerate(missing)}
        # A vendor's library counts only the cards that it can open.
        self._uncounted: set[tuple[str, int]] = {
            (c.vendor, c.number) for c in cards if c.path in closed
        }
        for gpu in node["gpus"] if closed else ():
            if os.path.realpath(gpu.get("path", "/")) in closed:
                card = self._cards.get(gpu["number"])
                self._uncounted.add((card.vendor if card else "", self._number(gpu["number"])))

    @property
    def stale(self) -> Sequence[str]:
        """The submitter's variables that would hide the job's cards."""
        return () if "no_gpu_env" in self._flags else VISIBILITY_VARIABLES

    def rewrite(self, variables: dict[str, str]) -> None:
        for name in variables.keys() & _NUMBERED:
            numbers = (self._number(n) for n in _numbers(variables[name]))
            variables[name] = ",".join(map(str, dict.fromkeys(numbers)))
        if VISIBLE in variables:
            variables |= self._visibility_variables(_numbers(variables.pop(VISIBLE)))

    def _number(self, number: int) -> int:
        card = self._cards.get(number)
        return card.number if card else self._absent.get(number, number)

    def _number_inside(self, number: int) -> int:
        card, outside = self._cards.get(number), self._number(number)
        rivals = (n for vendor, n in self._uncounted if not card or vendor == card.vendor)
        return outside - sum(n < outside for n in rivals)

    def _names(self, numbers: list[int], vendor: str | None) -> list[str]:
        names, both = [], self._flags >= {"nvidia_gpu_env", "amd_gpu_env"}
        for number in numbers:
            card = self._cards.get(number)
            if card is None or not both or vendor in (None, card.vendor):
                by_uuid = card and vendor and (card.needs_uuid or self._by_uuid) and card.uuid
                names.append(by_uuid or str(self._number_inside(number)))
        return names

    def _visibility_variables(self, numbers: list[int]) -> dict[str, str]:
        """An empty list hides every card, which matters where device files are not confined."""
        flags, shown = self._flags, {}
        if "no_gpu_env" in flags:
            return {}
        amd = [n for n in numbers if n in self._cards and self._cards[n].vendor == "amd"]
        # The other variables count among the cards that ROCm's has left.
        within = [str(n) for n in range(len(amd)) if "amd_gpu_env" in flags]
        if "amd_gpu_env" in flags:
            shown["ROCR_VISIBLE_DEVICES"] = self._names(numbers, "amd")
        if "nvidia_gpu_env" in flags:
            shown[VISIBLE] = self._names(numbers, "nvidia")
            shown["CUDA_DEVICE_ORDER"] = ["PCI_BUS_ID"]  # by default, the fastest card is 0
            if amd:  # or HIP would read CUDA's variable
                shown["HIP_VISIBLE_DEVICES"] = within or self._names(amd, None)
        if "intel_gpu_env" in flags:
            shown["ZE_AFFINITY_MASK"] = self._names(numbers, None)
        if "opencl_env" in flags:
            shown["GPU_DEVICE_ORDINAL"] = within or self._names(numbers, None)
        return {name: ",".join(words) for name, words in shown.items()}


def _numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",") if word]


class HostGpus:
    """The host's cards, which are not detected again while jobs run, so that no two share one."""

    def __init__(self, is_busy: Callable[[], object]) -> None:
        self._is_busy = is_busy
        self._cards: list[Card] = []
        self._found_at: float | None = None

    def cards(self) -> list[Card]:
        now = time.monotonic()
        if self._found_at is None or not (self._is_busy() or now < self._found_at + _CACHE_SECONDS):
            self._cards, self._found_at = find(), now
        return self._cards

    @property
    def known(self) -> list[Card]:
        """Those that were last found. Finding them may take long."""
        return self._cards

    def count(self) -> int:
        return sum(card.allowed for card in self.cards())

    def localise(self, order: JobOrder, closed: Collection[str]) -> None:
        """Rewrite the variables of an order that starts something."""
        by_node: Mapping[str, list[dict[str, str]]]
        if order["kind"] == "launch":
            by_node = {node: [share["variables"]] for node, share in order["shares"].items()}
            environment = order["batch"]["environment"] if order["batch"] else {}
        elif order["kind"] == "launch_step":
            by_node = {n: [task["variables"] for task in on] for n, on in order["tasks"].items()}
            environment = order["program"]["environment"]
        else:
            return
        inherited = {name: os.environ[name] for name in VISIBILITY_VARIABLES if name in os.environ}
        for node, all_variables in by_node.items():
            if declared := order.get("gpus", {}).get(node):
                shown = VisibleDevices(declared, self.cards(), closed)
                for name in shown.stale:
                    environment.pop(name, None)
                for variables in all_variables:
                    shown.rewrite(variables)
            else:  # slurm.conf shares out no GPUs here, but the cluster still keeps to its own
                for variables in all_variables:
                    variables |= inherited
