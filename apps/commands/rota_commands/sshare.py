"""sshare: each association's shares, usage and fair-share factor."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from rota.api import Accounts
from rota_commands.common.output import write_json
from rota_commands.common.schema import Json, bound, number
from rota_commands.common.table import STYLE_OPTIONS, Field, Table, choose, list_fields
from rota_commands.common.usage import Usage, chosen, no_operands
from rota_live.view import Call, ControllerView
from rota_slurm.accounts.values import PARENT_SHARES
from rota_slurm.getopt import Parsed
from rota_slurm.tres import format_tres

USAGE = Usage(
    {
        "A|accounts=": "only these accounts",
        "a|all": "every user, and not only you",
        "u|users=": "these users",
        "U|Users": "users without the accounts above them",
        "l|long": "more columns",
        "m|partition": "the partitions of associations too",
        "o|format=": "columns, as in Account%30,User,FairShare",
        "e|helpformat": "list the columns",
        **STYLE_OPTIONS,
        "h": "",
    }
)
Row = dict[str, Any]


async def run(call: Call, controller: ControllerView) -> None:
    options = USAGE.read(call, controller)
    no_operands(options.operands)
    known = _fields(controller, indent="Users" not in options)
    if "helpformat" in options:
        return call.out(list_fields(known, 17))
    everything = [{"id": row["row"] + 1, **row} for row in controller.accounting.shares()]
    fields = choose(known, options.items("format") or _format(options, everything))
    rows = _selected(everything, controller.site.accounts, options, call.caller.user)
    if "json" in options:
        shares = _as_json(controller, rows)
        return await write_json(call, shares={"shares": shares, "total_shares": 0})
    if "h" in options:  # Slurm's sshare takes it for --noheader.
        options.given.append(("noheader", None))
    table = Table(fields, options)
    call.out(table.header())
    # Every cell is read before the first wait, after which the tree may be another one.
    call.out("".join(map(table.line, rows)))


def _format(options: Parsed, rows: list[Row]) -> list[str]:
    long = "long" in options
    return [
        *("Account", "User", *["Partition"] * ("partition" in options)),
        *("RawShares", "NormShares", "RawUsage", *["NormUsage"] * long),
        *("EffectvUsage", "FairShare"),
        *["LevelFS"] * (long and any(row["level_fs"] is not None for row in rows)),
        *["GrpTRESMins", "TRESRunMins"] * long,
    ]


def _selected(rows: list[Row], tree: Accounts, options: Parsed, caller: str) -> list[Row]:
    """Each account's users and then its accounts, by name. Depth counts those that are shown."""
    accounts = chosen(options, "accounts", lower=True)
    users = set(options.items("users")) or {caller}
    below: defaultdict[int, list[Row]] = defaultdict(list)
    given = {row["id"] for row in rows}
    for row in rows:
        parent = tree.parents[row["row"]] + 1
        below[parent if parent in given else 0].append(row)
    selected = []
    stack = [(row, 0) for row in reversed(below[0])]
    while stack:
        row, depth = stack.pop()
        wanted = (
            ("all" in options or row["user"] in users) if row["user"] else "Users" not in options
        )
        if shown := wanted and (accounts is None or row["account"].lower() in accounts):
            selected.append(row | {"depth": depth})
        children = sorted(
            below[row["id"]], key=lambda r: (not r["user"], r["user"] or r["account"])
        )
        stack += [(child, depth + shown) for child in reversed(children)]
    return selected


def _still_to_run(controller: ControllerView) -> Mapping[int, Counter[str]]:
    """The TRES-seconds that running jobs have left, by association's id."""
    seconds: defaultdict[int, Counter[str]] = defaultdict(Counter)
    accounts = controller.site.accounts
    for job in controller.accounting.in_use():
        if not job.tres or job.state == "SUSPENDED":
            continue
        held = {name: n * job.seconds_left for name, n in job.tres.items()}
        for row in accounts.lineage(job.association):
            seconds[row + 1].update(held)
    return seconds


def _as_json(controller: ControllerView, rows: list[Row]) -> list[Json]:
    site, still_to_run = controller.site, _still_to_run(controller)

    def figure(value: float | str | None) -> Json:
        return number(None if value is None else float(value))

    def each(read: Callable[[str], object]) -> list[Json]:
        return [{"name": name, "value": read(name)} for name in site.cluster.tres]

    def describe(row: Row) -> Json:
        entry, at_root = site.accounts.associations[row["id"] - 1], row["id"] == 1
        used = controller.accounting.tres_seconds(row["id"] - 1)
        shares = PARENT_SHARES if entry.shares is None else entry.shares
        return {
            "id": row["id"],
            "cluster": site.cluster.name,
            "name": entry.user or entry.account,
            "parent": entry.account if entry.user else entry.parent or "",
            "partition": entry.partition or "",
            "type": ["USER" if entry.user else "ASSOCIATION"],
            "shares": number(None if at_root else shares),
            "shares_normalized": figure(row["norm_shares"]),
            "usage": row["raw_usage"],
            "usage_normalized": figure(None if at_root else row["norm_usage"]),
            "effective_usage": figure(row["effective_usage"]),
            "fairshare": {
                "factor": figure(row["fair_share"] or 0),
                "level": figure(row["level_fs"]),
            },
            "tres": {
                "run_seconds": each(lambda name: number(still_to_run[row["id"]][name])),
                "group_minutes": each(lambda name: bound(entry.limits.grp_tres_mins.get(name))),
                "usage": each(lambda name: float(used.get(name, 0))),
            },
        }

    return list(map(describe, rows))


def _fields(controller: ControllerView, *, indent: bool) -> list[Field[Row]]:
    site = controller.site

    def figure(key: str, *, at_root: bool = True) -> Callable[[Row], object]:
        def read(row: Row) -> object:
            value = row[key] if at_root or row["id"] > 1 else None
            return f"{value:.6f}" if isinstance(value, float) else value

        return read

    def minutes(seconds: Mapping[str, float]) -> str:
        return ",".join(f"{name}={int(seconds.get(name, 0) // 60)}" for name in site.cluster.tres)

    still_to_run = cache(lambda: _still_to_run(controller))

    def used(row: Row) -> str:
        return minutes(controller.accounting.tres_seconds(row["id"] - 1))

    def limit(row: Row) -> str:
        return format_tres(site.accounts.associations[row["id"] - 1].limits.grp_tres_mins)

    return [
        Field("Account", -20, lambda row: " " * row["depth"] * indent + row["account"]),
        Field("Cluster", 10, lambda row: site.cluster.name),
        Field("EffectvUsage", 13, figure("effective_usage")),
        Field("FairShare", 10, figure("fair_share")),
        Field("GrpTRESMins", 30, limit),
        Field("GrpTRESRaw", 30, used),
        Field("ID", 6, lambda row: row["id"]),
        Field("LevelFS", 10, figure("level_fs")),
        Field("NormShares", 11, figure("norm_shares")),
        Field("NormUsage", 11, figure("norm_usage", at_root=False)),
        Field("Partition", 12, lambda row: row["partition"]),
        Field("RawShares", 10, figure("raw_shares", at_root=False)),
        Field("RawUsage", 11, lambda row: row["raw_usage"]),
        Field("TRESRunMins", 30, lambda row: minutes(still_to_run()[row["id"]])),
        Field("User", 10, lambda row: row["user"]),
    ]
