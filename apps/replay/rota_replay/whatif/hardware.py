"""`nodes=+N` as overrides of slurm.conf, what added nodes cost, and changes that have no effect."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from rota.api import Cluster, Partition, Site
from rota.errors import InputError
from rota.notation import MAX_HOSTS, compress_hostlist, expand_hostlist, quoted
from rota_replay.run import usable_cpus, usable_nodes
from rota_replay.whatif.scenario import NodeChange, Scenario
from rota_slurm.conf import Config, config_of
from rota_slurm.conf.records import no_such

_NOT_COPIED = ("nodename", "nodeaddr", "nodehostname", "bcastaddr", "port", "state", "reason")


def node_settings(config: Config, change: NodeChange, topology: str | None) -> list[str]:
    """Overrides that make the change. Removed nodes stay declared, and are in no partition."""
    partition = _partition(config, change)
    members = [node for node in partition.nodes if config.cluster.nodes[node].state != "FUTURE"]
    amount = change.count(len(members))
    if amount == 0 and change.amount:
        cause = f"of the {len(members):,} nodes of {quoted(partition.name)}, that is less than one"
        raise InputError(change.word, cause, "Give a number of nodes")
    if not members or len(members) + amount < 1 or amount > MAX_HOSTS:
        cause = f"the partition {quoted(partition.name)} has {len(members):,} nodes"
        raise InputError(change.word, cause, f"Leave it between 1 and {MAX_HOSTS:,}")
    if amount > 0:
        return _added(config, members, amount, change.word, topology)
    return _removed(config, set(members[len(members) + amount :]))


def price(scenario: Scenario, before: Cluster, after: Cluster, pool: bool) -> float | None:
    """Of the nodes that jobs can use and could not before, less those that they no longer can."""
    if not scenario.prices:
        return None
    usual = dict(scenario.prices).get("")
    if pool:
        return (usual or 0) * (usable_cpus(after) - usable_cpus(before))
    own = {name: each for hosts, each in scenario.prices for name in expand_hostlist(hosts)}
    old, new = ({c.nodes.names[node] for node in usable_nodes(c)} for c in (before, after))
    if usual is None and (unpriced := sorted(new - old - own.keys())):
        cause = f"{compress_hostlist(unpriced)} would be free"
        raise InputError(quoted(scenario.name), cause, "Give every added node a price")
    if old == new and not scenario.nodes:
        cause = "a price is that of one node, and it adds none to any partition"
        raise InputError(quoted(scenario.name), cause, "Write, say, nodes=+4 price=25000")
    added, removed = (
        sum(own.get(n, usual or 0) for n in names) for names in (new - old, old - new)
    )
    return added - removed


def ineffective_changes(before: Cluster, site: Site) -> Iterator[str]:
    """Name the changes to a cluster that would otherwise pass for ones that make no difference."""
    config, after = config_of(site), site.cluster
    partitions = after.partitions.values()
    added = {n: at for n, at in after.nodes.index_of.items() if n not in before.nodes.index_of}
    if stray := [name for name, at in added.items() if not any(at in p.nodes for p in partitions)]:
        yield (
            f"Added nodes are in no partition, so no job can use them: {compress_hostlist(stray)}. "
            "Add Partitions=NAME to their line, or write nodes=+N."
        )
    loose = [n for n in added if n not in config.as_written.nodes and not _has_topology(config, n)]
    units = _units(config) if loose else {}
    loose = [name for name in loose if name not in units]
    if loose and (units or config.beside("topology.yaml")):
        yield (
            f"Added nodes have no place in the topology: {compress_hostlist(loose)}. Add, say, "
            "Topology=default:SWITCH to their line."
        )
    groups = {name: partition.allow_groups for name, partition in before.partitions.items()}
    for partition in partitions:
        if partition.allow_groups != groups.get(partition.name):
            yield (
                f"AllowGroups of {partition.name} keeps nobody out here, since a history has no "
                "groups. Try it with AllowAccounts or DenyAccounts."
            )


def _partition(config: Config, change: NodeChange) -> Partition:
    cluster = config.cluster
    if change.partition is None:
        if cluster.default_partition is None:
            raise InputError(change.word, "no partition is the default", "Write nodes.PARTITION=")
        return cluster.default_partition
    if change.partition not in cluster.partitions:
        raise InputError(change.word, *no_such("partition", change.partition, cluster.partitions))
    return cluster.partitions[change.partition]


def _has_topology(config: Config, node: str) -> bool:
    entry = config.document.nodes[node].get("topology")
    return bool(entry and entry.value)


def _units(config: Config) -> dict[str, str]:
    """The leaf switch or block of each node in topology.conf, if that is in use."""
    in_use = (config.written("TopologyPlugin") or "").lower().endswith(("tree", "block"))
    return {
        node: line.pairs.get("switchname") or line.pairs.get("blockname", "")
        for line in reversed(config.companion("topology.conf") or () if in_use else ())
        for node in expand_hostlist(line.pairs.get("nodes", ""))
    }


def _beside(config: Config, model: str, word: str) -> str | None:
    """The `Topology` that puts a node where another is, unless that one's line has its own."""
    if _has_topology(config, model):
        return None
    if config.beside("topology.yaml"):
        fix = "Add topology=NAME:SWITCH or topology=NAME:BLOCK"
        raise InputError(word, "the new nodes have no place in topology.yaml", fix)
    unit = _units(config).get(model)
    return unit and f"default:{unit}"


def _added(
    config: Config, members: list[int], amount: int, word: str, topology: str | None
) -> list[str]:
    """Copies of the partition's commonest kind of node, in each partition that has that node."""
    nodes = config.cluster.nodes
    commonest = Counter(nodes[index].line for index in members).most_common(1)[0][0]
    index = next(index for index in members if nodes[index].line == commonest)
    model = nodes[index]
    unused = (name for n in count(1) if (name := f"added{n}") not in nodes.index_of)
    names = compress_hostlist(list(islice(unused, amount)))
    record = config.document.nodes[model.name]
    # The file's last DEFAULT line may be about another kind of node.
    pairs = dict.fromkeys(config.document.node_defaults, "")
    pairs |= {key: entry.value for key, entry in record.items() if key not in _NOT_COPIED}
    # The types of GPUs may have come from gres.conf, which does not know the new names.
    gres = [f"{name}:{n}" for name, n in model.gres.items()]
    gres += [f"{name}:no_consume:{n}" for name, n in model.unconsumed_gres.items()]
    pairs["gres"] = ",".join(gres)
    if place := _beside(config, model.name, word) if topology is None else topology:
        pairs["topology"] = place
    spelling = {"topology": "Topology"} | {key: entry.key for key, entry in record.items()}
    line = " ".join(f'{spelling.get(key, key)}="{value}"' for key, value in pairs.items())
    return [
        f"NodeName={names} {line}",
        *(
            f"PartitionName={partition.name} Nodes+={names}"
            for partition in config.cluster.partitions.values()
            if index in partition.nodes
        ),
    ]


def _removed(config: Config, gone: set[int]) -> list[str]:
    nodes, settings = config.cluster.nodes, []
    for partition in config.cluster.partitions.values():
        left = [nodes.names[index] for index in partition.nodes if index not in gone]
        if len(left) < len(partition.nodes):
            settings.append(f'PartitionName={partition.name} Nodes="{compress_hostlist(left)}"')
    return settings
