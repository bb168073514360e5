"""`scontrol show`."""

import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from rota.api import Job
from rota.notation import compress_hostlist
from rota_commands.common.output import write, write_json
from rota_commands.common.schema import ZERO, moment
from rota_commands.common.time_format import TimeFormat
from rota_commands.common.usage import hosts, hosts_or_file
from rota_commands.common.words import keyword, refusal
from rota_commands.listing import partitions
from rota_commands.listing.job_json import job_json
from rota_commands.listing.job_record import describe_job
from rota_commands.listing.jobs import lines_of, still_known
from rota_commands.listing.node_json import node_json, partition_json
from rota_commands.listing.nodes import NodeLine, NodeLines, natural_order
from rota_commands.listing.snapshot import Snapshot
from rota_commands.listing.steps import StepLine, running_steps
from rota_commands.scontrol import config
from rota_commands.scontrol.request import Invocation
from rota_live.view import Failure
from rota_slurm.printing import masked
from rota_slurm.sbatch.submission import SLURM_VERSION

T = TypeVar("T")
_ABSENT = {
    "federation": "federations",
    **dict.fromkeys(("burstbuffer", "bbstat", "dwstat"), "burst buffers"),
}


class NotFound(Exception):
    """Has a kind and a name. Slurm says so on standard output."""


async def show(request: Invocation) -> int:
    word, *rest = request.words
    word, equals, value = word.partition("=")
    names = [value] * bool(equals) + rest
    entity = keyword(word, _ENTITIES)
    if entity is None:
        absent = keyword(word, _ABSENT)
        why = f": rota has no {_ABSENT[absent]}" if absent else ""
        raise refusal(f"invalid entity:{word} for keyword:show{why}")
    if len(names) > 1:
        raise refusal("too many arguments for keyword:show")
    try:
        await _ENTITIES[entity](request, names[0] if names else None)
    except NotFound as missing:
        if "json" in request.flags:  # As in Slurm, a name is then only a filter.
            await _records(request, f"{missing.args[0].lower()}s", [], list, dict)
            return 0
        request.call.out("{} {} not found\n".format(*missing.args))
        return 1
    return 0


def _one_or_all(kind: str, known: Mapping[str, T], name: str | None) -> list[T]:
    if name is not None and name not in known:
        raise NotFound(kind, name)
    return [known[name]] if name else list(known.values())


async def _records(
    request: Invocation,
    kind: str,
    items: Iterable[T],
    describe: Callable[[T], Iterable[str]],
    as_json: Callable[[T], Mapping[str, object]],
) -> None:
    if "json" in request.flags:
        times = {"last_update": moment(request.controller.now)}
        times |= {"last_backfill": ZERO} if kind == "jobs" else {}
        return await write_json(request.call, **times, **{kind: map(as_json, items)})
    if not items and "quiet" not in request.flags:
        request.call.out(f"No {kind} in the system\n")
    between, after = (" ", "\n") if "oneliner" in request.flags else ("\n   ", "\n\n")
    texts = (between.join(map(masked, describe(item))) + after for item in items)
    await write(request.call, texts)


def _jobs_named(
    request: Invocation, snapshot: Snapshot, name: str | None, failed: str
) -> Iterable[Job]:
    controller = request.controller
    if name is None:
        return controller.jobs if "all" in request.flags else snapshot.visible(controller.jobs)
    with suppress(ValueError):
        if found := controller.jobs.find(name):
            return found
        if "json" in request.flags:
            return []
    raise refusal(f"{failed} error: Invalid job id specified")


async def _jobs(request: Invocation, name: str | None) -> None:
    snapshot = Snapshot(request.call, request.controller)
    jobs = _jobs_named(request, snapshot, name, "slurm_load_jobs")
    lines = lines_of(snapshot, jobs, fold="_" not in (name or ""))
    lines.sort(key=lambda line: line.number)
    describe = partial(describe_job, detailed="details" in request.flags)
    await _records(request, "jobs", still_known(lines) if lines else [], describe, job_json)


async def _steps(request: Invocation, name: str | None) -> None:
    job, _, step = (name or "").partition(".")
    snapshot = Snapshot(request.call, request.controller)
    steps = running_steps(
        snapshot, _jobs_named(request, snapshot, job or None, "slurm_get_job_steps")
    )
    if step and not (steps := [line for line in steps if line.step.step == step]):
        raise refusal(f"Job step {name} not found")
    known = (line for line in steps if request.controller.jobs.get(line.job.id))
    await _records(request, "steps", known if steps else [], StepLine.describe, StepLine.as_json)


async def _nodes(request: Invocation, names: str | None) -> None:
    node_lines = NodeLines(Snapshot(request.call, request.controller))
    index_of = node_lines.snapshot.cluster.nodes.index_of
    if names is None or names.upper() == "ALL":
        lines = [node_lines[index] for index in index_of.values()]
        lines = [line for line in lines if line.base != "FUTURE" or "future" in request.flags]
    else:
        try:
            lines = [node_lines[index_of[name]] for name in dict.fromkeys(hosts(names))]
        except KeyError as unknown:
            raise NotFound("Node", unknown.args[0]) from None
    await _records(request, "nodes", lines, NodeLine.describe, node_json)


async def _partitions(request: Invocation, name: str | None) -> None:
    snapshot = Snapshot(request.call, request.controller)
    shown = _one_or_all("Partition", request.controller.partitions, name)
    if not name and "all" not in request.flags:
        shown = [part for part in shown if not snapshot.hides(part)]
    describe = partial(partitions.describe_partition, snapshot)
    await _records(request, "partitions", shown, describe, partial(partition_json, snapshot))


async def _reservations(request: Invocation, name: str | None) -> None:
    snapshot = Snapshot(request.call, request.controller)
    await _records(
        request,
        "reservations",
        _one_or_all("Reservation", snapshot.nodes.reservations, name),
        partial(partitions.describe_reservation, snapshot),
        partial(partitions.reservation_json, snapshot),
    )


async def _licenses(request: Invocation, name: str | None) -> None:
    free, active = request.controller.nodes.free_licenses, request.controller.nodes.reserved_now
    counts: dict[str, Mapping[str, object]] = {
        each: {"LicenseName": each, "Total": total, "Used": total - free[each], "Free": free[each]}
        | {"Reserved": sum(r.licenses.get(each, 0) for r in active), "Remote": False, "Nodes": ""}
        | {"LastConsumed": 0, "LastDeficit": 0, "LastUpdate": 0}
        for each, total in request.controller.site.cluster.licenses.items()
    }

    def describe(count: Mapping[str, object]) -> Iterable[str]:
        yield f"LicenseName={count['LicenseName']}"
        yield " Total={Total} Used={Used} Free={Free} Reserved={Reserved} Remote=no".format_map(
            count
        )

    await _records(request, "licenses", _one_or_all("License", counts, name), describe, dict)


async def _config(request: Invocation, name: str | None) -> None:
    call, controller = request.call, request.controller
    clock = TimeFormat(call, controller.now)
    values = config.as_shown(controller.config.values())
    about = {"SLURM_CONF": controller.config.path, "SLURM_VERSION": SLURM_VERSION}
    if "json" in request.flags:
        times = {"BOOT_TIME": moment(controller.started_at), "LastUpdate": moment(clock.now)}
        return await write_json(
            call, slurm_conf=config.as_json(values), slurm_conf_meta=about | times
        )
    values |= about | {"BOOT_TIME": clock.stamp(controller.started_at)}
    call.out(f"Configuration data as of {clock.stamp(clock.now)}\n")
    for key in sorted(values, key=str.lower):
        if not name or key.lower() == name.lower():
            call.out(f"{key:23} = {masked(config.with_unit(key, values[key]))}\n")
    call.out("\n")
    await ping(request)


async def ping(request: Invocation) -> None:
    host = socket.gethostname().partition(".")[0]
    if "json" in request.flags:
        answer = {"hostname": host, "responding": True, "primary": True}
        answer |= {"latency": 0, "status": "No error"}
        return await write_json(request.call, pings=[answer])
    request.call.out(f"Slurmctld(primary) at {host} is UP\n")


async def _topology(request: Invocation, name: str | None) -> None:
    lines = request.controller.site.config.companion("topology.conf")
    if not lines:
        raise Failure("No topology information available")
    keys = {"switchname": "SwitchName", "nodes": "Nodes", "switches": "Switches"}
    for pairs in (line.pairs for line in lines):
        if name in (None, pairs.get("switchname")):
            text = " ".join(f"{keys[key]}={pairs[key]}" for key in keys if key in pairs)
            request.call.out(f"{masked(text)}\n")


async def _hostnames(request: Invocation, text: str | None) -> None:
    env = request.call.env
    text = text or env.get("SLURM_JOB_NODELIST") or env.get("SLURM_NODELIST")
    if not text:
        raise Failure("host list is empty")
    if "json" in request.flags:
        return await write_json(request.call, hostnames=hosts(text))
    await write(request.call, (f"{name}\n" for name in hosts(text)))


async def _hostlist(request: Invocation, text: str | None, *, in_order: bool = False) -> None:
    if not text:
        raise Failure("host list is empty")
    names = await hosts_or_file(request.call, text)
    hostlist = compress_hostlist(sorted(names, key=natural_order) if in_order else names)
    if "json" in request.flags:
        return await write_json(request.call, hostlist=hostlist)
    request.call.out(f"{hostlist}\n")


_ENTITIES: dict[str, Callable[[Invocation, str | None], Awaitable[None]]] = {
    **dict.fromkeys(("jobs", "jobid"), _jobs),
    **dict.fromkeys(("nodes", "nodename"), _nodes),
    **dict.fromkeys(("partitions", "partitionname"), _partitions),
    **dict.fromkeys(("reservations", "reservationname"), _reservations),
    **dict.fromkeys(("licenses", "licensename"), _licenses),
    "steps": _steps,
    "configuration": _config,
    "topology": _topology,
    "hostnames": _hostnames,
    "hostlist": _hostlist,
    "hostlistsorted": partial(_hostlist, in_order=True),
}
