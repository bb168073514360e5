"""Reservations as accounting lists them, and the events that they come to on one cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rota.api import Cluster, Reservation
from rota.runtime import Event, events


@dataclass(frozen=True)
class Booking:
    """A reservation as it stood from `made` on. A later one of its name takes its place."""

    name: str
    start: int
    end: int
    made: int
    nodes: tuple[str, ...] | None
    """None if the listing leaves them out."""
    cpus: int = 0
    """On all of its nodes together, or 0 if not known."""
    licenses: tuple[tuple[str, int], ...] = ()
    flags: tuple[str, ...] = ()
    used: tuple[str, ...] = ()
    """The nodes on which its jobs really ran."""


def reservation_events(
    bookings: Iterable[Booking], cluster: Cluster, since: int
) -> Iterator[tuple[int, Event]]:
    for booking in bookings:
        if booking.end > since:
            yield booking.made, events.Reserve(_reservation(booking, cluster))


def _reservation(booking: Booking, cluster: Cluster) -> Reservation:
    """Open to everyone, since only the jobs that really used it ask for it."""
    known, cpus = cluster.nodes.index_of, {}
    if "ALL_NODES" in booking.flags:  # also those that a comparison adds
        nodes = tuple(known)
    else:
        listed = _enough_nodes(booking, cluster) if booking.nodes is None else booking.nodes
        nodes = tuple(name for name in listed if name in known)
        sizes = [cluster.nodes[known[name]].cpus for name in nodes]
        total = booking.cpus * len(nodes) // max(len(listed), 1)
        if 0 < total < sum(sizes) and "MAINT" not in booking.flags:
            cpus = dict(zip(nodes, _spread(total, sizes), strict=True))
    return Reservation(
        name=booking.name,
        nodes=nodes,
        start=booking.start,
        end=booking.end,
        flags=booking.flags if nodes else (*booking.flags, "ANY_NODES"),
        cpus=cpus,
        licenses={name: count for name, count in booking.licenses if name in cluster.licenses},
    )


def _enough_nodes(booking: Booking, cluster: Cluster) -> tuple[str, ...]:
    """Those that its jobs used and then the cluster's last, until they have its CPUs."""
    known, chosen, left = cluster.nodes.index_of, [], booking.cpus
    for name in dict.fromkeys((*booking.used, *reversed(cluster.nodes.names))):
        if left > 0 and name in known:
            chosen.append(name)
            left -= cluster.nodes[known[name]].cpus
    return tuple(chosen)


def _spread(total: int, sizes: list[int]) -> Iterator[int]:
    """In proportion to the sizes, since the listing has only the total."""
    room = sum(sizes)
    for size in sizes:
        yield (part := -(-total * size // room))
        total, room = total - part, room - size
