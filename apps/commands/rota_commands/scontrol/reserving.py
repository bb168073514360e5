"""What a reservation takes: whole nodes, or some of their cores and GRES; and licences."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from rota.api import Node, Reservation
from rota.errors import Refused
from rota_commands.common.usage import hosts
from rota_commands.scontrol.request import Invocation, Pair
from rota_live.view import PERIODS, ControllerView, ever_meet
from rota_slurm.sbatch import values
from rota_slurm.tres import parse_tres

INVALID = "Requested reservation is invalid"
_PLACING = ("nodecnt", "nodecount", "nodes", "partitionname", "corecnt", "tres", "trespernode")
SIZE_KEYS = (*_PLACING, "licenses")

_MAY_OVERLAP = frozenset(("MAINT", "OVERLAP"))
_BUSY = "Requested nodes are busy"
_OVERLAPS = "Requested reservation overlaps with another reservation"
_CPU = ""
"""Stands for CPUs among the names of GRES."""

_Amounts = dict[str, dict[str, int]]
"""By node, and then by `_CPU` or the node's own name for a GRES."""


class _Wanted(NamedTuple):
    nodes: int | None
    total: dict[str, int]
    """By `cpu`, `core`, or a GRES with or without its type. So is `each`, for every node."""
    each: dict[str, int]
    licenses: dict[str, int]

    @property
    def partial(self) -> bool:
        return not {"cpu", "core"}.isdisjoint((*self.total, *self.each))


class _Rivals:
    """What other reservations, and the jobs that will still be running, have of the cluster."""

    def __init__(self, controller: ControllerView, old: Reservation, new: Reservation) -> None:
        self._nodes, now = controller.site.cluster.nodes, controller.now
        self.reserved: set[str] = set()
        self.busy: set[str] = set()
        self.licenses: Counter[str] = Counter()
        self._whole: set[str] = set()
        self._taken: Counter[tuple[str, str]] = Counter()
        rivals = set()
        for other in controller.nodes.reservations.values():
            if other.name != old.name and ever_meet(new, other, controller.site.timezone):
                self.licenses.update(other.licenses)
                if _MAY_OVERLAP.isdisjoint((*new.flags, *other.flags)):
                    rivals.add(other.name)
                    self.reserved.update(other.nodes)
                    self._whole.update(() if other.cpus else other.nodes)
                    self._take(_amounts_of(other))
        for job in controller.queue.jobs if "IGNORE_JOBS" not in new.flags else ():
            held, own = job.placement, job.spec.reservation
            if held and own != old.name and now + job.time_limit - job.elapsed(now) > new.start:
                names = [self._nodes.names[node] for node in held.nodes]
                self.busy.update(names)
                for at, name in enumerate(names if own not in rivals else ()):
                    gres = held.gres[at] if held.gres else {}
                    self._take({name: {_CPU: held.held_cpus[at], **gres}})

    def _take(self, amounts: _Amounts) -> None:
        self._taken.update({(n, k): count for n in amounts for k, count in amounts[n].items()})

    def node(self, name: str) -> Node:
        if name not in self._nodes.index_of:
            raise Refused("Invalid node name specified", f"there is no node {name!r}")
        return self._nodes[self._nodes.index_of[name]]

    def room(self, name: str) -> dict[str, int]:
        node = self.node(name)
        # A GPU with shards could be taken by the piece, which a count of whole ones would miss.
        whole = {_CPU: node.cpus, **({} if node.gres_count("shard") else node.gres)}
        closed = name in self._whole
        return {k: 0 if closed else max(n - self._taken[name, k], 0) for k, n in whole.items()}


def _amounts_of(reservation: Reservation) -> _Amounts:
    cpus, gres = reservation.cpus, reservation.gres
    return {
        name: {**({_CPU: cpus[name]} if cpus else {}), **gres.get(name, {})}
        for name in reservation.nodes
    }


def amended(
    old: tuple[str, ...], pair: Pair | None, named: tuple[str, ...] = ()
) -> tuple[str, ...]:
    if pair is None:
        return old
    listed = dict.fromkeys(named or values.names(pair.value))
    kept = tuple(name for name in old if name not in listed) if pair.sign else ()
    return kept if pair.sign == "-" else (*kept, *listed)


def sized(
    request: Invocation, old: Reservation, new: Reservation, given: dict[str, Pair]
) -> Reservation:
    """`new` with its nodes, amounts and licences, which must be free whenever it holds."""
    controller = request.controller
    rivals, wanted = _Rivals(controller, old, new), _wanted(old, given)
    for name, count in wanted.licenses.items():
        if count > (left := controller.site.cluster.licenses.get(name, 0) - rivals.licenses[name]):
            raise Refused("Invalid license specification", f"{left} of {name} are unreserved then")
    new = replace(new, licenses=wanted.licenses)
    asks_nodes = wanted.nodes or wanted.total or wanted.each or "nodes" in given
    if "ANY_NODES" in new.flags:
        if asks_nodes or old.nodes or not wanted.licenses:
            raise Refused(INVALID, "ANY_NODES is for a reservation of licences alone")
        return new
    if wanted.partial and controller.site.config.choice("SelectType") == "select/linear":
        raise Refused(INVALID, "select/linear gives out whole nodes, so reserve those")
    same_repeats = PERIODS.keys() & new.flags <= {*old.flags} and (
        new.start == old.start or not PERIODS.keys() & new.flags
    )
    if accepted := old.start <= new.start and new.end <= old.end and same_repeats:
        rivals.reserved.difference_update(old.nodes)
        rivals.busy.difference_update(old.nodes)
    if old.nodes and given.keys().isdisjoint(_PLACING):
        amounts = _amounts_of(old)
    else:
        amounts = _chosen(request, old, given, wanted, rivals)
        accepted = False
        new = replace(new, partition=_partition(request, old, given, amounts))
    if not amounts:
        fix = "it would have no nodes. For licences alone, add Flags=LICENSE_ONLY"
        raise Refused(INVALID, fix)
    for name, held in amounts.items():
        room = rivals.room(name)
        short = not accepted and any(count > room.get(key, 0) for key, count in held.items())
        if name in rivals.reserved and (short or not wanted.partial):
            raise Refused(_OVERLAPS)
        if name in rivals.busy and (short or not wanted.partial):
            raise Refused(_BUSY, "Flags=IGNORE_JOBS reserves them anyway")
    cpus = {name: held.pop(_CPU) for name, held in amounts.items() if _CPU in held}
    gres = {name: held for name, held in amounts.items() if held}
    return replace(new, nodes=tuple(amounts), cpus=cpus, gres=gres)


def _partition(
    request: Invocation, old: Reservation, given: dict[str, Pair], nodes: Iterable[str]
) -> str:
    """As in Slurm, nodes or cores that are asked for by count come from the default partition."""
    if pair := given.get("partitionname"):
        return pair.value
    cluster = request.controller.site.cluster
    source = cluster.partitions.get(old.partition, cluster.default_partition)
    by_name = given.keys() & _PLACING == {"nodes"} and not old.partition
    taken = {cluster.nodes.index_of[name] for name in nodes}
    return source.name if source and not by_name and taken <= {*source.nodes} else ""


def _wanted(old: Reservation, given: dict[str, Pair]) -> _Wanted:
    total, each = (
        parse_tres(given[k].value) if k in given else {} for k in ("tres", "trespernode")
    )
    licenses = dict(
        values.licenses(given["licenses"].value) if "licenses" in given else old.licenses
    )
    for name in [name for name in total if name.startswith("license/")]:
        licenses[name.removeprefix("license/")] = total.pop(name)
    count = total.pop("node", None)
    if counted := given.get("nodecnt") or given.get("nodecount"):
        count = values.count(counted.value)
    for name, amount in (*total.items(), *each.items()):
        if not (name == "cpu" or name.startswith("gres/")) or amount < 1:
            fix = "give cpu, node, gres/NAME or license/NAME, each with a count from 1"
            raise Refused("Invalid Trackable RESource (TRES) specification", fix)
    total, each = ({k.removeprefix("gres/"): n for k, n in d.items()} for d in (total, each))
    if "corecnt" in given:
        if "cpu" in total | each:
            raise Refused(INVALID, "give either CoreCnt or a count of CPUs")
        total["core"] = values.count(given["corecnt"].value)
    if not (total or each):
        kept = sum(map(Counter, _amounts_of(old).values()), Counter[str]())
        total = {key or "cpu": amount for key, amount in kept.items()}
    return _Wanted(count, total, each, {name: n for name, n in licenses.items() if n})


def _chosen(
    request: Invocation, old: Reservation, given: dict[str, Pair], wanted: _Wanted, rivals: _Rivals
) -> _Amounts:
    controller, cluster = request.controller, request.controller.site.cluster
    names, partition, by_amount = cluster.nodes.names, None, bool(wanted.total or wanted.each)
    if pair := given.get("partitionname"):
        partition = cluster.partitions.get(pair.value)
        if partition is None:
            raise Refused("Invalid partition name specified")
    pair = given.get("nodes")
    if (pair and pair.value.upper() == "ALL") or (
        partition and not (pair or wanted.nodes or by_amount)
    ):
        listed = tuple(names[index] for index in partition.nodes) if partition else names
    else:
        listed = amended(old.nodes, pair, tuple(hosts(pair.value)) if pair else ())
    if not (wanted.nodes or (by_amount and not pair and "SPEC_NODES" not in old.flags)):
        return _spread(listed, wanted, rivals)

    source = partition or cluster.partitions.get(old.partition, cluster.default_partition)
    away = controller.nodes.out_of_service
    spare = (names[n] for n in (source.nodes if source and not pair else ()) if n not in away)
    closed = set() if wanted.partial else rivals.reserved | rivals.busy
    least = dict.fromkeys(wanted.total, 1) | wanted.each
    rooms = {n: rivals.room(n) for n in dict.fromkeys((*listed, *spare)) if n not in closed}
    has = {n: {k: _has(room, k, rivals.node(n)) for k in least} for n, room in rooms.items()}
    suitable = [n for n in has if all(has[n][key] >= count for key, count in least.items())]
    if len(suitable) < (wanted.nodes or 1):
        _refuse_shared(least, rooms, rivals)
    if wanted.nodes:
        if len(suitable) < wanted.nodes:
            raise Refused(_BUSY, f"{len(suitable)} of {wanted.nodes} are free then")
        fair = {key: -(-count // wanted.nodes) for key, count in wanted.total.items()}
        suitable.sort(key=lambda n: any(has[n][key] < count for key, count in fair.items()))
        return _spread(suitable[: wanted.nodes], wanted, rivals)
    fewest: list[str] = []
    missing = Counter(wanted.total)
    for name in suitable:
        if missing or not fewest:
            fewest.append(name)
            missing -= Counter(has[name])
    if not fewest:
        raise Refused(_BUSY, "no node has that free then. Name a PartitionName, or Nodes")
    return _spread(fewest, wanted, rivals)


def _keys(room: Mapping[str, int], asked: str) -> list[str]:
    if asked in ("cpu", "core"):
        return [_CPU]
    return [key for key in room if key and asked in (key, key.partition(":")[0])]


def _has(room: Mapping[str, int], asked: str, node: Node) -> int:
    free = sum(room[key] for key in _keys(room, asked))
    if asked in ("cpu", "core"):
        return free // node.cpus_per_core * (node.cpus_per_core if asked == "cpu" else 1)
    return free


def _spread(names: Iterable[str], wanted: _Wanted, rivals: _Rivals) -> _Amounts:
    """Each total goes over the nodes as evenly as their room allows. CPUs come in whole cores."""
    rooms = {name: rivals.room(name) for name in names}
    amounts: _Amounts = {name: {} for name in rooms}
    for asked in wanted.total | wanted.each:
        has = {name: _has(room, asked, rivals.node(name)) for name, room in rooms.items()}
        left = wanted.total.get(asked, 0)
        for done, name in enumerate(sorted(has, key=has.__getitem__)):
            even = min(-(-left // (len(has) - done)), has[name])
            share, node = wanted.each.get(asked, max(even, 0)), rivals.node(name)
            if share > has[name] or (asked in ("cpu", "core") and not share):
                raise _too_few(asked, [name], rivals)
            if asked == "cpu":
                share += -share % node.cpus_per_core
            left -= share
            share *= node.cpus_per_core if asked == "core" else 1
            for key in _keys(rooms[name], asked):
                if taken := min(share, rooms[name][key]):
                    amounts[name][key] = amounts[name].get(key, 0) + taken
                    rooms[name][key] -= taken
                    share -= taken
        if left > 0:
            raise _too_few(asked, list(rooms), rivals)
    return amounts


def _refuse_shared(asked: Iterable[str], names: Iterable[str], rivals: _Rivals) -> None:
    """Where too little was found: no wait would free what `_Rivals.room` leaves out."""
    for node in map(rivals.node, names):
        if node.gres_count("shard") and any(node.gres_count(name) for name in asked):
            fix = "Reserve whole nodes with Nodes=, and no GRES"
            raise Refused(INVALID, f"{node.name} has shards, so its GRES cannot be counted. {fix}")


def _too_few(asked: str, names: list[str], rivals: _Rivals) -> Refused:
    _refuse_shared([asked], names, rivals)
    if not rivals.reserved.isdisjoint(names):
        return Refused(_OVERLAPS, f"it leaves too few of {asked}")
    return Refused(_BUSY, f"too few of {asked} are free then, or asked for, to cover its nodes")
