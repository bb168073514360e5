"""`sacctmgr show`."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from rota.api import Accounts, Site
from rota_commands.common.ids import tres_ids
from rota_commands.common.output import write_json
from rota_commands.common.schema import tres_list
from rota_commands.common.table import Field, choose, print_table
from rota_commands.common.words import refusal
from rota_commands.sacctmgr import coordinators
from rota_commands.sacctmgr.as_json import objects
from rota_commands.sacctmgr.lines import (
    Line,
    association_lines,
    fields,
    is_default,
    line_filter,
    name_of,
)
from rota_commands.sacctmgr.request import Clauses
from rota_live.view import Call, ControllerView, Failure
from rota_slurm.getopt import Parsed

_DEFAULTS = {
    "account": "Account Descr Org",
    "user": "User DefAcct Admin",
    "association": "Cluster Account User Partition",
    "cluster": "Cluster ControlHost ControlPort RPC Share GrpJobs GrpTRES GrpSubmit MaxJobs MaxTRES"
    " MaxSubmit MaxWall QOS DefQOS",
    "qos": "Name Priority GraceTime Preempt PreemptExemptTime PreemptMode Flags%40 UsageThres"
    " UsageFactor GrpTRES GrpTRESMins GrpTRESRunMins GrpJobs GrpSubmit GrpWall MaxTRES"
    " MaxTRESPerNode MaxTRESMins MaxWall MaxTRESPU MaxJobsPU MaxSubmitPU MaxTRESPA"
    " MaxTRESRunMinsPA MaxTRESRunMinsPU MaxJobsPA"
    " MaxSubmitPA MinTRES",
}
_WITH_LIMITS = {
    "account": "Cluster ParentName User Share Priority GrpJobs GrpNodes GrpCPUs GrpMem GrpSubmit"
    " GrpWall GrpCPUMins MaxJobs MaxNodes MaxCPUs MaxSubmit MaxWall MaxCPUMins QOS DefQOS",
    "user": "Cluster Account Partition Share Priority MaxJobs MaxNodes MaxCPUs MaxSubmit MaxWall"
    " MaxCPUMins QOS DefQOS",
    "association": "Share Priority GrpJobs GrpTRES GrpSubmit GrpWall GrpTRESMins MaxJobs MaxTRES"
    " MaxTRESPerNode MaxSubmit MaxWall MaxTRESMins QOS DefQOS GrpTRESRunMins",
}
_Tres = tuple[str, int]
_TRES_FIELDS: list[Field[_Tres]] = [
    Field("Type", 8, lambda tres: tres[0].partition("/")[0]),
    Field("Name", 15, lambda tres: tres[0].partition("/")[2]),
    Field("ID", 6, lambda tres: tres[1]),
]


def _unknown(name: str) -> Failure:
    return refusal(f"Unknown field '{name}'")


async def show(call: Call, controller: ControllerView, options: Parsed, request: Clauses) -> None:
    site, entity, flags = controller.site, request.entity, request.flags
    if entity == "coordinator":
        raise refusal(" Coordinators are listed by: show account withcoord, or show user withcoord")
    if entity == "tres" and "json" in options:
        ids = dict(_resources(site, request))
        return await write_json(call, TRES=tres_list(dict.fromkeys(ids, 0), ids))
    if entity == "tres":
        columns = choose(_TRES_FIELDS, request.format or ("Type", "Name", "ID"), _unknown)
        return await print_table(call, options, "tres", columns, _resources(site, request))
    if entity == "association":
        in_full = "wolimits" not in flags
    else:
        in_full = "withassoc" in flags or "associations" in options
    default = f"{_DEFAULTS[entity]} {_WITH_LIMITS.get(entity, '') * in_full}".split()
    known = fields(site.cluster.name, tree="tree" in flags, of_qos=entity == "qos")
    known.append(coordinators.field(site.accounts, entity))
    default += ["Coordinators"] * ("withcoordinators" in flags)
    chosen = choose(known, request.format or default, _unknown)
    lines = await asyncio.to_thread(matching, site.accounts, site.cluster.name, request)
    for kind in (entity, "association") if in_full and entity != "qos" else (entity,):
        lists = controller.accounting.lists(kind)
        lines = [line for line in lines if not line.association or lists(line.association)]
    for other, root in controller.accounting.other_clusters.items() if entity == "cluster" else ():
        lines += (replace(ln, cluster=other) for ln in matching(Accounts([root]), other, request))
    if entity in ("account", "user"):
        lines = _by_name(lines, entity, in_full)
    name = entity.removesuffix("s") + "s"
    if "json" in options:
        return await write_json(call, **{name: objects(site, entity, lines, in_full)})
    await print_table(call, options, name, chosen, lines)


def matching(accounts: Accounts, cluster: str, request: Clauses) -> list[Line]:
    """The lines of the entity's associations, or of the QOS, that meet the conditions."""
    entity, flags, conditions = request.entity, request.flags, dict(request.conditions)
    if entity == "qos":
        lines = (Line(qos=qos, id=n) for n, qos in enumerate(accounts.qos.values(), 1))
        conditions.pop("cluster", None)
        return list(filter(line_filter(conditions, cluster), lines))
    if "name" in conditions:
        conditions["account" if entity == "association" else entity] = conditions.pop("name")
    if "withsubaccounts" in flags and "account" in conditions:
        wanted = {name.lower() for name in conditions["account"]}
        for entry in accounts.associations:
            if entry.parent and entry.parent.lower() in wanted:
                wanted.add(entry.account.lower())
        conditions["account"] = list(wanted)
    inherit = flags.isdisjoint(("woplimits", "wopinfo"))
    found = filter(line_filter(conditions, cluster), association_lines(accounts, inherit=inherit))
    return [
        line
        for line in found
        if (entity != "user" or line.user)
        and (entity != "cluster" or not line.depth)
        and ("onlydefaults" not in flags or is_default(line))
    ]


def _by_name(lines: list[Line], entity: str, with_associations: bool) -> list[Line]:
    def name(line: Line) -> str:
        return name_of(line, entity)

    ordered = sorted(lines, key=name)
    if with_associations:
        return ordered
    bare = (Line(user=ln.user) if entity == "user" else Line(ln.account) for ln in ordered)
    return list({name(line): line for line in bare}.values())


def _resources(site: Site, request: Clauses) -> Iterable[_Tres]:
    found = list(tres_ids(site.cluster.tres).items())
    for key, values in request.conditions.items():
        [field] = choose(_TRES_FIELDS, [key], _unknown)
        found = [tres for tres in found if str(field.read(tres)) in values]
    return found
