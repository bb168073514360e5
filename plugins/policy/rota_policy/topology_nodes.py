"""Nodes whose own line says where they are in a topology, as in `Topology=default:core:leaf3`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from rota.api import ConfLine, HostBudget, InputError, Settings, Site, Words, compress_hostlist
from rota_policy.topology_tree import hosts_of
from rota_policy.topology_yaml import Described

_Path = tuple[str, ...]


class NodeTopology(Settings):
    section = "node"

    topology: Words = ()
    """`TOPOLOGY:UNIT`: its leaf switch or its block, whatever the topology's file says. That of
    topology.conf is named `default`. A new leaf comes after its parent: `default:core:leaf3`."""


def with_own_places(site: Site, described: Mapping[str, Described]) -> dict[str, Described]:
    placed: dict[str, dict[_Path, list[str]]] = {}
    for node in site.cluster.nodes.names if described else ():
        for given in site.settings(NodeTopology, node).topology:
            name, *path = given.split(":")
            if name not in described or not all(path or [""]):
                fix = f"Write NAME:SWITCH or NAME:BLOCK, where NAME is {' or '.join(described)}"
                raise InputError(f"node {node}", f"Topology={given} is in no topology", fix)
            placed.setdefault(name, {}).setdefault(tuple(path), []).append(node)
    return {
        name: each._replace(lines=_lines(each, placed[name]))
        if name in placed and each.kind in ("tree", "block")
        else each
        for name, each in described.items()
    }


def _lines(topology: Described, placed: Mapping[_Path, Sequence[str]]) -> list[ConfLine]:
    head = "switchname" if topology.kind == "tree" else "blockname"
    moved, budget = {node for nodes in placed.values() for node in nodes}, HostBudget()
    lines = list(topology.lines)
    units = {line.pairs.get(head): line for line in lines}
    members = {
        (name, key): [host for host in hosts_of(line, key, budget) if host not in moved]
        for name, line in units.items()
        for key in ("nodes", "switches")
        if line.pairs.get(key)
    }
    for path, nodes in placed.items():
        place = f"node {nodes[0]}"
        if topology.kind == "block":
            path = path[-1:]
        elif path[0] not in units and not path[1:]:
            fix = f"Name a leaf, or put a new one after its parent, as in PARENT:{path[0]}"
            raise InputError(place, f"there is no switch {path[0]}", fix)
        for name in (name for name in path if name not in units):
            units[name] = ConfLine(place, {head: name})
            lines.append(units[name])
        for parent, child in pairwise(path):
            members.setdefault((parent, "switches"), []).append(child)
        members.setdefault((path[-1], "nodes"), []).extend(nodes)
        for name in path:
            if (name, "nodes") in members and (name, "switches") in members:
                cause = f"switch {name} would have both nodes and switches"
                raise InputError(place, cause, "End Topology= with a leaf, and begin it above one")

    # A unit whose nodes have all gone elsewhere goes too.
    gone: set[str | None] = set()
    while empty := {name for (name, _), hosts in members.items() if gone.issuperset(hosts)} - gone:
        gone |= empty
    listed: dict[str | None, dict[str, str]] = {}
    for (unit, key), hosts in members.items():
        kept = [host for host in dict.fromkeys(hosts) if host not in gone]
        listed.setdefault(unit, {})[key] = compress_hostlist(kept)
    return [
        ConfLine(line.place, {**line.pairs, **listed.get(line.pairs.get(head), {})})
        for line in lines
        if line.pairs.get(head) not in gone
    ]
