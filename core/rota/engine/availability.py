"""Which nodes are in service, and which are set aside by advance reservations."""

from collections.abc import Iterable

from rota.engine.caches import Caches
from rota.errors import Refused
from rota.model.cluster import Cluster, NodeState, Reservation, nodes_named
from rota.model.job import Job
from rota.model.nodeset import NodeSet


class Availability:
    def __init__(self, cluster: Cluster, caches: Caches) -> None:
        self._cluster, self._caches = cluster, caches
        self.out_of_service: dict[int, tuple[NodeState, str]] = {
            index: (node.state, node.reason)
            for index, node in enumerate(cluster.nodes)
            if node.state != "UP"
        }
        self.changed: dict[str, tuple[NodeState, str]] = {}
        """States that were set since slurm.conf was read, by node name."""
        self.up = cluster.all_nodes - NodeSet.of(self.out_of_service)
        self.reservations: dict[str, Reservation] = {}
        self.counted: dict[str, Reservation] = {}
        """Those that keep amounts of CPUs, GRES or licenses."""
        self._reserved: dict[str, NodeSet] = {}
        self._expired: dict[str, int] = {}

    def set_state(self, nodes: NodeSet, state: NodeState, reason: str) -> None:
        for node in nodes:
            self.changed[self._cluster.nodes[node].name] = (state, reason)
            if state == "UP":
                self.out_of_service.pop(node, None)
            else:
                self.out_of_service[node] = (state, reason)
        self.up = self.up | nodes if state == "UP" else self.up - nodes
        self._caches.invalidate_fits()

    def reserve(self, reservation: Reservation) -> None:
        nodes = nodes_named(reservation.nodes, self._cluster)
        if reservation.end <= reservation.start:
            raise Refused("Invalid time specified", "the reservation ends before it starts")
        self.counted.pop(reservation.name, None)
        if reservation.cpus or reservation.gres or reservation.licenses:
            self.counted[reservation.name] = reservation
        self.reservations[reservation.name], self._reserved[reservation.name] = reservation, nodes
        self._expired.pop(reservation.name, None)
        self._caches.invalidate_fits()

    def unreserve(self, name: str) -> None:
        self.reservations.pop(name, None)
        self._reserved.pop(name, None)
        self.counted.pop(name, None)
        self._caches.invalidate_fits()

    def expire(self, now: int) -> None:
        for over in [r for r in self.reservations.values() if r.end <= now]:
            self._expired[over.name] = over.end
            self.unreserve(over.name)

    def end_of(self, name: str | None) -> int | None:
        """When a reservation ends or ended. None if it was deleted, or never made."""
        if name in self.reservations:
            return self.reservations[name].end
        return self._expired.get(name or "")

    def open_to(self, job: Job, start: int, end: int) -> NodeSet:
        """The nodes in service that reservations leave to a job that runs from start to end."""
        nodes = self.up
        if name := job.spec.reservation:
            own = self.reservations.get(name)
            if not (own and own.start <= start < own.end):
                return NodeSet()
            if "ANY_NODES" not in own.flags:
                nodes &= self._reserved[name]
        for other in self.in_the_way(job, start, end):
            if not other.cpus:
                nodes -= self._reserved[other.name]
        return nodes

    def in_the_way(self, job: Job, start: int, end: int) -> list[Reservation]:
        """The reservations, other than its own, to which a job must give way."""
        among: Iterable[Reservation] = self.reservations.values()
        if own := self.reservations.get(job.spec.reservation or ""):
            end, rank = min(end, own.end), _rank(own)
            if "ANY_NODES" not in own.flags:
                among = (r for r in among if (_rank(r), r.name in self.counted) > (rank, False))
        return [r for r in among if r is not own and r.start < end and start < r.end]


def _rank(reservation: Reservation) -> tuple[bool, bool]:
    maintenance = "MAINT" in reservation.flags
    return maintenance, not maintenance and "OVERLAP" in reservation.flags
