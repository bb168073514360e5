"""Which nodes are in service, and which are set aside by advance reservations."""

from rota.errors import Refused
from rota.model.cluster import Cluster, NodeState
from rota.model.job import Job
from rota.model.nodeset import NodeSet
from rota.model.reservation import Reservation


class Availability:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.out_of_service: dict[int, tuple[NodeState, str]] = {
            index: (node.state, node.reason)
            for index, node in enumerate(cluster.nodes)
            if node.state != "UP"
        }
        self.changed: dict[str, tuple[NodeState, str]] = {}
        """States that were set since slurm.conf was read, by node name."""
        self.up = cluster.all_nodes - NodeSet.of(self.out_of_service)
        self.reservations: dict[str, tuple[Reservation, NodeSet]] = {}
        self._expired: dict[str, int] = {}
        self.version = 0

    def named(self, names: tuple[str, ...]) -> NodeSet:
        try:
            return NodeSet.of([self._cluster.nodes.index_of[name] for name in names])
        except KeyError as unknown:
            raise Refused("Invalid node name specified", f"there is no node {unknown}") from None

    def set_state(self, nodes: NodeSet, state: NodeState, reason: str) -> None:
        for node in nodes:
            self.changed[self._cluster.nodes[node].name] = (state, reason)
            if state == "UP":
                self.out_of_service.pop(node, None)
            else:
                self.out_of_service[node] = (state, reason)
        self.up = self.up | nodes if state == "UP" else self.up - nodes
        self.version += 1

    def reserve(self, reservation: Reservation) -> None:
        nodes = self.named(reservation.nodes)
        if reservation.end <= reservation.start:
            raise Refused("Invalid time specified", "the reservation ends before it starts")
        self.reservations[reservation.name] = (reservation, nodes)
        self._expired.pop(reservation.name, None)

    def expire(self, now: int) -> None:
        self._expired |= {name: r.end for name, (r, _) in self.reservations.items() if r.end <= now}
        self.reservations = {name: r for name, r in self.reservations.items() if r[0].end > now}

    def end_of(self, name: str | None) -> int | None:
        """When a reservation ends or ended. None if it was deleted, or never made."""
        if name in self.reservations:
            return self.reservations[name][0].end
        return self._expired.get(name or "")

    def open_to(self, job: Job, start: int, end: int) -> NodeSet:
        """The nodes in service that reservations leave to a job that runs from start to end."""
        if name := job.spec.reservation:
            reservation, nodes = self.reservations.get(name, (None, NodeSet()))
            if reservation and reservation.start <= start < reservation.end:
                return self.up & nodes
            return NodeSet()
        nodes = self.up
        for reservation, reserved in self.reservations.values():
            if reservation.start < end and start < reservation.end:
                nodes -= reserved
        return nodes
