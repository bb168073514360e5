"""sinfo: nodes and partitions."""

from collections.abc import Callable, Hashable, Iterator

from rota.api import Partition
from rota.notation import compress_hostlist, format_time
from rota_commands.common.columns import Layout
from rota_commands.common.output import write_json
from rota_commands.common.schema import Json
from rota_commands.common.usage import Usage, chosen, hosts, last_of_each, no_operands, repeat
from rota_commands.listing.node_fields import NODE_FIELDS, Group, separators
from rota_commands.listing.node_json import group_json, likeness, partition_json
from rota_commands.listing.nodes import COMPACT, NodeLine, NodeLines
from rota_commands.listing.partitions import reservation_json, reservation_state
from rota_commands.listing.snapshot import Snapshot
from rota_live.view import Call, ControllerView, Failure
from rota_slurm.getopt import Parsed
from rota_slurm.printing import masked

USAGE = Usage(
    {
        "a|all": "include hidden partitions",
        "d|dead": "only nodes that do not respond",
        "e|exact": "group only nodes whose hardware is the same",
        "o|format=": "columns, as in '%P %.6D %t'",
        "O|Format=": "columns by name, as in Partition,Nodes:.6",
        "F|future": "include nodes that are yet to come",
        "hide": "",
        "i|iterate=": "repeat at this many seconds",
        "R|list-reasons": "why nodes are down or drained",
        "l|long": "more columns",
        "noconvert": "",
        "N|Node": "a line for each node in each partition",
        "n|nodes=": "only these nodes",
        "h|noheader": "leave the header out",
        "p|partition=": "only these partitions",
        "T|reservation": "reservations in place of nodes",
        "r|responding": "only nodes that respond",
        "S|sort=": "the order, as in #P,-t",
        "t|states=": "only nodes in these states",
        "s|summarize": "a line for each partition",
    },
    {
        "SINFO_ALL": "all",
        "SINFO_FORMAT": "format",
        "SINFO_PARTITION": "partition",
        "SINFO_SORT": "sort",
    },
    layouts=("summarize", "Node", "list-reasons"),
)

_UNUSED_STATES = """unknown unk no_respond npc perfctrs cloud powering_down powered_down power_down
    powering_up power_up fail reboot reboot_issued reboot_requested planned"""
_STATES = {
    **{state: state for state in ("idle", "down", *COMPACT, *_UNUSED_STATES.split())},
    **{short: state for state, short in COMPACT.items()},
    "drain": "drain",
    **dict.fromkeys(("maint", "maintenance"), "maintenance"),
}


async def run(call: Call, controller: ControllerView) -> None:
    options = last_of_each(USAGE.read(call, controller))
    no_operands(options.operands)
    await repeat(call, options, lambda: _show(call, controller, options))


async def _show(call: Call, controller: ControllerView, options: Parsed) -> None:
    snapshot = Snapshot(call, controller)
    if "reservation" in options:
        return await _reservations(call, snapshot, options)
    node_lines, wanted = NodeLines(snapshot), _filter(options)
    named = chosen(options, "partition")
    partitions = [
        part
        for part in snapshot.cluster.partitions.values()
        if (("all" in options or not snapshot.hides(part)) if named is None else part.name in named)
    ]
    members = {
        part: [node_lines[i] for i in part.nodes if wanted(node_lines[i])] for part in partitions
    }
    if "json" in options:
        return await write_json(call, sinfo=_entries(node_lines, members, options))

    layout = NODE_FIELDS.layout(call, options, _default(options, members))
    groups = _groups(snapshot, layout, members, options)
    NODE_FIELDS.sort(groups, options.get("sort") or ("N" if "Node" in options else "#P,-t"))
    await snapshot.print(options, layout, groups)


def _entries(
    node_lines: NodeLines, members: dict[Partition, list[NodeLine]], options: Parsed
) -> Iterator[Json]:
    by_node, summary, exact = (name in options for name in ("Node", "summarize", "exact"))
    groups = []
    for position, (partition, lines) in enumerate(members.items()):
        alike: dict[Hashable, dict[int, NodeLine]] = {} if lines or by_node else {None: {}}
        for line in lines:
            key = line.index if by_node else None if summary else likeness(line, exact=exact)
            alike.setdefault(key, {})[line.index] = line
        groups += [Group(node_lines.snapshot, partition, position, each) for each in alike.values()]
    NODE_FIELDS.sort(groups, "N" if by_node else "#P,-t")
    described = {partition: partition_json(node_lines.snapshot, partition) for partition in members}
    return (group_json(group, described[group.partition]) for group in groups)


def _default(options: Parsed, members: dict[Partition, list[NodeLine]]) -> str:
    long = "long" in options
    part = max([9, *(len(partition.name) + partition.default for partition in members)])
    if "summarize" in options:
        return f"%{part}P %.5a %.10l %.16F %N"
    if "Node" in options:
        node = max([9, *(len(line.node.name) for lines in members.values() for line in lines)])
        rest = "%.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" if long else "%6t"
        return f"%{node}N %.6D %.{part}P {rest}"
    if "list-reasons" in options:
        return "%20E %12U %19H %6t %N" if long else "%20E %9u %19H %N"
    rest = "%.10s %.4r %.8h %.10g %.6D %.11T %.11i" if long else "%.6D %.6t"
    return f"%{part}P %.5a %.10l {rest} %N"


def _filter(options: Parsed) -> Callable[[NodeLine], bool]:
    names = set(hosts(options.get("nodes") or "")) if "nodes" in options else None
    asked = options.items("states") or ["down", "drain"] * ("list-reasons" in options)
    choices = [item.lower().rstrip("*~#").split("&") for item in asked if item.lower() != "all"]
    for word in (word for choice in choices for word in choice):
        if word not in _STATES:
            raise Failure(f'Bad state string: "{word}". Valid states: {",".join(_STATES)}')
    states = [{_STATES[word] for word in choice} for choice in choices]
    future = "future" in options or any("future" in choice for choice in states)
    dead, responding = "dead" in options, "responding" in options

    def wanted(line: NodeLine) -> bool:
        if names is not None and line.node.name not in names:
            return False
        if line.base == "FUTURE" and not future:
            return False
        if dead or responding:
            silent = not line.node_lines.snapshot.nodes.is_responding(line.node.name) or (
                line.base == "DOWN" and not line.reason.user
            )
            if (dead and not silent) or (responding and silent):
                return False
        if not states:
            return True
        has = {line.state, *line.full_state.lower().split("+")}
        if line.base == "MIXED":
            has.add("allocated")
        return any(choice <= has for choice in states)

    return wanted


def _groups(
    snapshot: Snapshot,
    layout: Layout[Group],
    members: dict[Partition, list[NodeLine]],
    options: Parsed,
) -> list[Group]:
    """Nodes share a line unless they differ in something that is shown."""
    fields = [column.field for column in layout.columns]
    of_partition, of_node = separators(fields, exact="exact" in options)
    by_node = "Node" in options
    groups: dict[Hashable, Group] = {}
    for position, (partition, lines) in enumerate(members.items()):
        empty = Group(snapshot, partition, position, {})
        shown = tuple(field.read(empty) for field in of_partition)
        if not lines and of_partition and not by_node and "list-reasons" not in options:
            groups.setdefault((shown, None), empty)
        for line in lines:
            alone = Group(snapshot, partition, position, {line.index: line})
            own = (position, line.index) if by_node else tuple([f.read(alone) for f in of_node])
            groups.setdefault((shown, own), alone).members[line.index] = line
    return list(groups.values())


async def _reservations(call: Call, snapshot: Snapshot, options: Parsed) -> None:
    reservations = list(snapshot.nodes.reservations.values())
    if "json" in options:
        return await write_json(
            call, reservations=[reservation_json(snapshot, r) for r in reservations]
        )
    if not reservations:
        return call.out("No reservations in the system\n")
    stamp = snapshot.clock.stamp
    rows = [
        (
            *(masked(each.name), reservation_state(snapshot, each)),
            *(stamp(each.start), stamp(each.end), format_time(each.end - each.start)),
            compress_hostlist(each.nodes) or "(null)",
        )
        for each in reservations
    ]
    if "noheader" not in options:
        rows.insert(0, ("RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST"))
    width = max(len(row[0]) for row in rows)
    for name, state, start, end, duration, nodes in rows:
        call.out(f"{name:{width}}  {state:>8}  {start:>19}  {end:>19}  {duration:>11}  {nodes}\n")
