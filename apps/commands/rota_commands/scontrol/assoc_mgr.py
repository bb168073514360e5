"""`scontrol show assoc_mgr`: each limit beside what is counted against it, as `10(3)`."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from rota.api import Association, Limits, Qos
from rota_commands.common.ids import user_id
from rota_commands.common.output import write
from rota_commands.common.words import keyword, refusal, values_of
from rota_commands.sacctmgr.lines import association_lines, users_of
from rota_commands.scontrol.request import Invocation
from rota_live.view import ControllerView
from rota_slurm.printing import masked

_Record = list[str]


@dataclass
class _Counts:
    submitted: int = 0
    accruing: int = 0
    running: int = 0
    tres: Counter[str] = field(default_factory=Counter)
    seconds_left: Counter[str] = field(default_factory=Counter)


def _against(limit: int | None, count: object, unit: int = 1) -> str:
    return f"{'N' if limit is None else limit // unit}({count})"


def _plain(limit: int | None, unit: int = 1) -> object:
    return "" if limit is None else limit // unit


def _listed(tres: Mapping[str, int], unit: int = 1) -> str:
    return ",".join(f"{name}={amount // unit}" for name, amount in tres.items())


def _with_id(user: str) -> str:
    return user if (uid := user_id(user)) is None else f"{user}({uid})"


class _State:
    def __init__(self, controller: ControllerView) -> None:
        self._accounting, self._cluster = controller.accounting, controller.site.cluster
        self.accounts = accounts = controller.site.accounts
        self._counts: defaultdict[Hashable, _Counts] = defaultdict(_Counts)
        """By an association's row, a QOS's name, or a QOS with an account or a user."""
        # Others' jobs would be missing from an account's counts.
        kinds = ("user",) if {"usage", "users"} & controller.hidden else ("account", "user")
        for job in controller.accounting.in_use():
            held, left = job.tres, job.seconds_left
            within = [(job.qos, kind, getattr(job, kind)) for kind in kinds if job.user]
            for key in (*accounts.lineage(job.association), job.qos, *within):
                counts = self._counts[key]
                counts.submitted += 1
                counts.accruing += job.state == "PENDING" and job.eligible
                counts.running += bool(held)
                counts.tres.update(held)
                counts.seconds_left.update({name: n * left for name, n in held.items()})

    def _tres(self, limits: Mapping[str, int], counts: Mapping[str, float], unit: int = 1) -> str:
        return ",".join(
            f"{name}={_against(limits.get(name), int(counts.get(name, 0) / unit))}"
            for name in self._cluster.tres
        )

    def _group(self, owner: int | str, limits: Limits) -> _Record:
        counts, spent = self._counts[owner], self._accounting.tres_seconds(owner)
        wall = _against(limits.grp_wall, f"{spent.get('wall', 0) / 60:.2f}", 60)
        return [
            f"GrpJobs={_against(limits.grp_jobs, counts.running)} "
            f"GrpJobsAccrue=N({counts.accruing})",
            f"GrpSubmitJobs={_against(limits.grp_submit, counts.submitted)} GrpWall={wall}",
            f"GrpTRES={self._tres(limits.grp_tres, counts.tres)}",
            f"GrpTRESMins={self._tres(limits.grp_tres_mins, spent, 60)}",
            f"GrpTRESRunMins={self._tres(limits.grp_tres_run_mins, counts.seconds_left, 60)}",
        ]

    @staticmethod
    def _per_job(limits: Limits) -> _Record:
        return [
            f"MaxTRESPJ={_listed(limits.max_tres)}",
            f"MaxTRESPN={_listed(limits.max_tres_per_node)}",
            f"MaxTRESMinsPJ={_listed(limits.max_tres_mins)}",
            "MinPrioThresh=",
        ]

    def associations(self, users: list[str], accounts: list[str]) -> Iterator[_Record]:
        shares = {share["row"]: share for share in self._accounting.shares()}
        entries = self.accounts.associations
        level: Counter[int] = Counter()
        for entry, parent in zip(entries, self.accounts.parents, strict=True):
            level[parent] += entry.shares or 0
        for line in association_lines(self.accounts):
            if not ((each := line.association) and line.id and _is_named(each, users, accounts)):
                continue
            row, limits = line.id - 1, each.limits
            if row not in shares:
                continue
            counts, share = self._counts[row], shares[row]
            norm, factor, used, effective = (
                f"{share[key] or 0:.2f}"
                for key in ("norm_shares", "fair_share", "norm_usage", "effective_usage")
            )
            path = [*reversed(self.accounts.account_lineage(each.account))][1:]
            path += filter(None, (each.user and f"0-{each.user}", each.partition))
            default = line.user and line.user.default_account == each.account
            jobs, submits = (
                "" if limit is None else _against(limit, count)
                for limit, count in (
                    (limits.max_jobs, counts.running),
                    (limits.max_submit, counts.submitted),
                )
            )
            yield [
                f"ClusterName={self._cluster.name} Account={each.account} "
                f"UserName={_with_id(each.user) if each.user else ''} "
                f"Partition={each.partition or ''} Priority={each.priority or 0} ID={line.id}",
                "SharesRaw/Norm/Level/Factor="
                f"{share['raw_shares']}/{norm}/{level[self.accounts.parents[row]]}/{factor}",
                f"UsageRaw/Norm/Efctv={share['raw_usage']:.2f}/{used}/{effective}",
                f"ParentAccount={f'{each.parent}({line.parent_id})' if each.parent else ''} "
                f"Lineage=/{''.join(f'{name}/' for name in path)} "
                f"DefAssoc={'Yes' if default else 'No'}",
                *self._group(row, limits),
                f"MaxJobs={jobs} MaxJobsAccrue= MaxSubmitJobs={submits} "
                f"MaxWallPJ={_plain(limits.max_wall, 60)}",
                *self._per_job(limits),
                "Comment=(null)",
            ]

    def qos(self, qos: Qos, position: int) -> _Record:
        limits = qos.limits
        jobs, submits, *tres = self._group(qos.name, limits)
        return [
            f"QOS={qos.name}({position})",
            f"UsageRaw={self._accounting.tres_seconds(qos.name).get('billing', 0):.6f}",
            *(f"{jobs} {submits}", *tres, f"MaxWallPJ={_plain(limits.max_wall, 60)}"),
            *self._per_job(limits),
            f"MinTRESPJ={_listed(limits.min_tres)}",
            f"PreemptMode={qos.preempt_mode or 'OFF'}",
            f"Priority={qos.priority}",
            *self._members(qos, "account"),
            *self._members(qos, "user"),
        ]

    def _members(self, qos: Qos, kind: str) -> Iterator[str]:
        jobs, submits, tres = (
            getattr(qos.limits, f"max_{name}_per_{kind}") for name in ("jobs", "submit", "tres")
        )
        per = f"P{kind[0].upper()}"
        members = [k for k in self._counts if isinstance(k, tuple) and k[:2] == (qos.name, kind)]
        yield f"{kind.title()} Limits"
        if not members:
            yield f"    No {kind.title()}s"
        for key in sorted(members):
            counts = self._counts[key]
            yield f"  {_with_id(key[2]) if kind == 'user' else key[2]}"
            yield (
                f"    MaxJobs{per}={_against(jobs, counts.running)} "
                f"MaxJobsAccrue{per}=N({counts.accruing}) "
                f"MaxSubmitJobs{per}={_against(submits, counts.submitted)}"
            )
            yield f"    MaxTRES{per}={self._tres(tres, counts.tres)}"
            yield f"    MaxTRESRunMins{per}={self._tres({}, counts.seconds_left, 60)}"


def _is_named(entry: Association, users: list[str], accounts: list[str]) -> bool:
    """As in Slurm, naming users leaves the accounts in, since their limits hold too."""
    if accounts and entry.account.lower() not in map(str.lower, accounts):
        return False
    return not (users and entry.user) or entry.user in users


async def show(request: Invocation, words: list[str]) -> None:
    given: dict[str, list[str]] = {"users": [], "accounts": [], "qos": [], "flags": []}
    for word in words:
        key, equals, value = word.partition("=")
        if not (equals and (name := keyword(key, given))):
            raise refusal(f"invalid entity:{word} for keyword:show assoc_mgr")
        given[name] += values_of(value)
    parts = {keyword(flag, ("users", "assoc", "qos")) for flag in given["flags"]}
    if None in parts:
        raise refusal("invalid flag: the flags are users, assoc and qos")
    state, users = _State(request.controller), given["users"]
    lists = request.controller.accounting.lists("user")
    listed = {entry.user for entry in state.accounts.associations if lists(entry)}
    between = " " if "oneliner" in request.flags else "\n    "
    sections: dict[str, Iterator[_Record]] = {
        "User": (
            [
                f"UserName={_with_id(name)} DefAccount={user.default_account} DefWckey= "
                f"AdminLevel={user.admin_level}"
            ]
            for name, user in sorted(users_of(state.accounts).items())
            if (not users or name in users) and name in listed
        ),
        "Association": state.associations(users, given["accounts"]),
        "QOS": (
            state.qos(qos, position)
            for position, qos in enumerate(state.accounts.qos.values(), 1)
            if not given["qos"] or qos.name in map(str.lower, given["qos"])
        ),
    }
    # All is read before the first wait, after which the tree may be another one.
    texts = ["Current Association Manager state\n"]
    for flag, (title, records) in zip(("users", "assoc", "qos"), sections.items(), strict=True):
        if not parts or flag in parts:
            texts.append(f"\n{title} Records\n\n")
            texts += (between.join(map(masked, record)) + "\n" for record in records)
    await write(request.call, texts)
