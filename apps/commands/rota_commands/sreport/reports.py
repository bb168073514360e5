"""sreport's reports. Each is shown the jobs one by one, and keeps only totals."""

import pwd
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from rota.api import JobRecord
from rota.runtime import ROOT
from rota_commands.common.table import Field
from rota_commands.common.words import refusal
from rota_commands.sacctmgr.lines import association_lines
from rota_commands.sreport.request import ReportQuery

Row = Mapping[str, Any]
Totals = defaultdict[str, float]
HOUR = 3600
MAX_GROUPS = 500
_FILTERS = ("accounts", "users", "wckeys", "partitions", "gid", "jobs", "nodes")


def _column(header: str, width: int, aliases: str = "") -> Field[Row]:
    return Field(header, width, lambda row: row.get(header), aliases)


def _proper_name(user: str) -> str:
    try:
        return pwd.getpwnam(user).pw_gecos.partition(",")[0]
    except (KeyError, ValueError):
        return ""


class Report(ABC):
    notice = ""
    is_of_cluster = False
    """It names nobody, so what PrivateData hides counts in it too."""

    def __init__(self, request: ReportQuery, *words: str) -> None:
        request.allow(words)
        self.request = request
        self.lineage = cache(request.site.accounts.account_lineage)
        self.seconds = request.end - request.start

    @abstractmethod
    def add(self, job: JobRecord) -> None: ...

    @abstractmethod
    def heading(self) -> str: ...

    @abstractmethod
    def columns(self) -> tuple[list[Field[Row]], list[str]]:
        """Those that a format may name, and the usual format."""

    def extra_columns(self) -> list[Field[Row]]:
        return []

    @abstractmethod
    def rows(self) -> Iterable[Row]: ...

    def _unit(self) -> str:
        request = self.request
        unit = f"{'TRES' if request.named_tres else 'CPU'} {request.unit}" * bool(request.unit)
        return "Usage reported in " + "/".join(
            filter(None, [unit, "Percentage of Total" * request.percent])
        )

    def _figure(self, header: str, aliases: str = "", *, largest: float) -> Field[Row]:
        width = max(len(str(self.request.amount(largest, largest))), 8)
        both = self.request.percent and self.request.unit
        return _column(header, max(width, 17) if both else width, aliases)

    def _common(self) -> list[Field[Row]]:
        cluster = Field[Row]("Cluster", 9, lambda row: self.request.site.cluster.name, "clusters")
        return [cluster, _column("TRES Name", 14), _column("TRES Count", 9, "cpucount")]


class _Hourly:
    """Resource-seconds in each hour, at a cost that does not depend on a span's length."""

    def __init__(self) -> None:
        self.parts: defaultdict[int, float] = defaultdict(float)
        self.steps: defaultdict[int, float] = defaultdict(float)

    def add(self, first: int, last: int, amount: float) -> None:
        for moment, sign in ((first, 1), (last, -1)) if amount and first < last else ():
            hour, into = divmod(moment, HOUR)
            self.parts[hour] -= sign * amount * into
            self.steps[hour] += sign * amount * HOUR

    def over(self, hours: range) -> Iterator[float]:
        level = sum(step for hour, step in self.steps.items() if hour < hours.start)
        for hour in hours:
            level += self.steps.get(hour, 0)
            yield level + self.parts.get(hour, 0)


class Utilization(Report):
    is_of_cluster = True

    def __init__(self, request: ReportQuery) -> None:
        super().__init__(request)
        if request.start < request.known_since:
            since = request.moment(request.known_since)
            self.notice = (
                f"nodes and their states are recorded from {since}, and count as up before"
            )
        self._held = {name: _Hourly() for name in request.tres}
        self._wanted = {name: _Hourly() for name in request.tres}

    def add(self, job: JobRecord) -> None:
        request = self.request
        first, last = request.within(job.start, job.suspended_at or job.end)
        running = request.seconds_run(job) / (last - first) if last > first else 0
        waited = request.within(job.eligible, job.end if job.start is None else job.start)
        for name in request.tres:
            self._held[name].add(first, last, job.alloc_tres.get(name, 0) * running)
            self._wanted[name].add(*waited, job.req_tres.get(name, 0))

    def heading(self) -> str:
        return f"Cluster Utilization {self.request.span()}\n{self._unit()}"

    def columns(self) -> tuple[list[Field[Row]], list[str]]:
        largest = max(map(self.request.reported, self.request.tres))
        figure = partial(self._figure, largest=largest)
        figures = [figure("Allocated"), figure("Down"), figure("PLND Down", "planneddown")]
        figures += [figure("Idle"), figure("Planned", "reserved"), figure("Reported")]
        usual = ["Cluster", *["TRESName"] * self.request.named_tres, *(f.names[0] for f in figures)]
        return [*self._common(), *figures, figure("Over Comm", "overcommitted")], usual

    def rows(self) -> Iterator[Row]:
        request = self.request
        for name in request.tres:
            count, held, wanted = request.capacity(name), self._held[name], self._wanted[name]
            up, down = _Hourly(), 0
            for first, last, had in request.spans:
                up.add(first, last, had.total.get(name, 0) - had.down.get(name, 0))
                down += (last - first) * had.down.get(name, 0)
            busy = [*held.steps, *wanted.steps]
            hours = range(min(busy, default=0), max(busy, default=-1) + 1)
            allocated = planned = beyond = 0.0
            for used, asked, had_up in zip(
                *(each.over(hours) for each in (held, wanted, up)), strict=True
            ):
                free = max(had_up - used, 0)
                allocated += used
                planned += min(asked, free)
                beyond += max(asked - free, 0)
            whole = request.reported(name)
            figures = {"Allocated": allocated, "Down": down, "PLND Down": 0, "Planned": planned}
            figures |= {"Idle": max(whole - down - allocated - planned, 0), "Over Comm": beyond}
            row = {
                key: request.amount(n, whole) for key, n in (figures | {"Reported": whole}).items()
            }
            yield row | {"TRES Name": name, "TRES Count": count}


class ByUser(Report):
    """Usage by user, and by account or wckey. The reports differ in how they order it."""

    def __init__(self, title: str, by: str, order: str, request: ReportQuery) -> None:
        own = {"tree": ["tree"], "rank": ["group"], "top": ["group", "topcount"]}[order]
        super().__init__(request, *_FILTERS, *own)
        self._title, self._by, self._order = title, by, order
        self._top = (request.numbers("topcount") or [10])[-1]
        self._used: defaultdict[tuple[str, str], Totals] = defaultdict(lambda: defaultdict(float))

    def add(self, job: JobRecord) -> None:
        accounts = self.request.accounts
        if accounts and accounts.isdisjoint(map(str.lower, self.lineage(job.account))):
            return
        if seconds := self.request.seconds_run(job):
            totals = self._used[job.account if self._by == "Account" else job.wckey, job.user]
            for name, amount in job.alloc_tres.items():
                totals[name] += amount * seconds

    def heading(self) -> str:
        title = self._title.format(self._top)
        return f"{title} {self.request.span()} ({self.seconds} secs)\n{self._unit()}"

    def columns(self) -> tuple[list[Field[Row]], list[str]]:
        request = self.request
        largest = max(sum(used[name] for used in self._used.values()) for name in request.tres)
        tree = "tree" in request.flags
        known = [
            *self._common(),
            _column(self._by, -20 if tree else 15, f"{self._by}s"),
            *(_column("Login", 9, "users"), _column("Proper Name", 15)),
            self._figure("Used", largest=largest),
            _column("Energy", 8),
        ]
        who = ["Login", "Proper"]
        names = [self._by, *who] if self._order == "tree" else [*who, self._by]
        energy = ["Energy"] * (self._by == "Account" and not request.named_tres)
        return known, ["Cluster", *names, *["TRESName"] * request.named_tres, "Used", *energy]

    def rows(self) -> Iterator[Row]:
        request = self.request
        for holder, user, used in self._tree() if self._order == "tree" else self._ranking():
            for name in request.tres:
                count = request.capacity(name)
                yield {
                    self._by: holder,
                    "Login": user,
                    "Proper Name": user and _proper_name(user),
                    "TRES Name": name,
                    "TRES Count": count,
                    "Used": request.amount(used.get(name, 0), request.reported(name)),
                    "Energy": request.amount(used.get("energy", 0), 0),
                }

    def _ranking(self) -> list[tuple[str, str, Totals]]:
        lines = [(holder, user, used) for (holder, user), used in sorted(self._used.items())]
        if "group" in self.request.flags:
            own: defaultdict[str, list[tuple[str, Totals]]] = defaultdict(list)
            for holder, user, used in lines:
                own[user].append((holder, used))
            lines = [
                (", ".join(holder for holder, _ in parts), user, _sum(used for _, used in parts))
                for user, parts in own.items()
            ]
        lines.sort(key=lambda line: -line[2][self.request.tres[0]])
        return lines[: self._top] if self._order == "top" else lines

    def _tree(self) -> Iterator[tuple[str, str, Totals]]:
        """Each account with all that was used below it, and then its own users."""
        request, flat = self.request, self._by != "Account"
        below: defaultdict[str, list[Totals]] = defaultdict(list)
        users: defaultdict[str, list[str]] = defaultdict(list)
        for (holder, user), used in sorted(self._used.items()):
            users[holder].append(user)
            for above in {holder} if flat else {*self.lineage(holder), holder, ROOT}:
                below[above].append(used)
        lines = () if flat else association_lines(request.site.accounts, inherit=False)
        depths = {ln.account.account: ln.depth for ln in lines if ln.account and not ln.user}
        # An account that has since been deleted comes last.
        for holder in (name for name in depths | dict.fromkeys(sorted(below)) if name in below):
            above_it = map(str.lower, self.lineage(holder))
            if not flat and request.accounts and request.accounts.isdisjoint(above_it):
                continue
            step = " " * ("tree" in request.flags and not flat)
            indent = step * depths.get(holder, 1)
            if "users" not in request.given:
                yield indent + holder, "", _sum(below[holder])
            for user in users[holder]:
                yield indent + step + holder, user, self._used[holder, user]


def _sum(parts: Iterable[Totals]) -> Totals:
    whole: Totals = defaultdict(float)
    for part in parts:
        for name, amount in part.items():
            whole[name] += amount
    return whole


class Sizes(Report):
    def __init__(self, by: str, request: ReportQuery) -> None:
        super().__init__(
            request, *_FILTERS, "grouping", "printjobcount", "flatview", "acctasparent"
        )
        if len(request.tres) > 1:
            raise refusal("sreport: fatal: Job report only supports a single --tres type.")
        self._by, self._tres = by, request.tres[0]
        self._counting = "printjobcount" in request.flags
        self._individual = [word.lower() for word in request.given.get("grouping", ())] == [
            "individual"
        ]
        bounds = [] if self._individual else request.numbers("grouping") or [50, 250, 500, 1000]
        self._bounds = sorted({0, *bounds})
        if len(self._bounds) > MAX_GROUPS:
            raise refusal(f" There may be {MAX_GROUPS} groups")
        self._used: defaultdict[str, defaultdict[int, float]] = defaultdict(
            lambda: defaultdict(float)
        )

    def _account(self, job: JobRecord) -> str | None:
        """The account under which a job is counted, or None if it is left out."""
        flags, tops = self.request.flags, self.request.accounts or {ROOT}
        lineage = [*self.lineage(job.account), ROOT]
        top = next((n for n, name in enumerate(lineage) if name.lower() in tops), None)
        if top is None:
            return None
        if "flatview" in flags:
            return job.account
        return lineage[max(top - ("acctasparent" in flags), 0)]

    def add(self, job: JobRecord) -> None:
        request, size = self.request, job.alloc_tres.get(self._tres, 0)
        seconds = request.seconds_run(job)
        ran = job.start is not None and (seconds or request.start <= job.start <= request.end)
        if not (size and ran and (account := self._account(job)) is not None):
            return
        name = {"Account": account, "WCKey": job.wckey}.get(self._by, f"{account}:{job.wckey}")
        group = size if self._individual else self._bounds[bisect_right(self._bounds, size) - 1]
        self._used[name][group] += 1 if self._counting else size * seconds

    def heading(self) -> str:
        request = self.request
        unit = "/".join(filter(None, [request.unit, "Percentage of Total" * request.percent]))
        unit = "Units are in number of jobs ran" if self._counting else f"Time reported in {unit}"
        return f"Job Sizes {request.span()} ({self.seconds} secs)\n{unit}"

    def columns(self) -> tuple[list[Field[Row]], list[str]]:
        header = "WCKey" if self._by == "WCKey" else "Account"
        name = Field[Row](header, 9 if self._by != "Both" else 20, lambda row: row["name"])
        return [self._common()[0], name], ["Cluster", header]

    def extra_columns(self) -> list[Field[Row]]:
        def cell(group: int, row: Row) -> object:
            used = row["used"].get(group, 0)
            return int(used) if self._counting else self.request.amount(used, row["total"])

        unit = "CPUs" if self._tres == "cpu" else "TRES"
        if self._individual:
            titles = {n: str(n) for n in sorted({n for used in self._used.values() for n in used})}
        else:
            pairs = zip(self._bounds, [*self._bounds[1:], None], strict=True)
            titles = {low: f"{low}-{high - 1}" if high else f">= {low}" for low, high in pairs}
        groups = [Field(f"{title} {unit}", 13, partial(cell, n)) for n, title in titles.items()]
        return [*groups, _column("% of cluster", 12)]

    def rows(self) -> Iterator[Row]:
        whole = sum(sum(used.values()) for used in self._used.values())
        for name, used in sorted(self._used.items()):
            total = sum(used.values())
            share = f"{100 * total / whole if whole else 0:.2f}%"
            yield {"name": name, "used": used, "total": total, "% of cluster": share}


def _usage(columns: str, by: str, order: str) -> Callable[[ReportQuery], Report]:
    return partial(ByUser, f"Cluster/{columns} Utilization", by, order)


REPORTS: Mapping[str, Mapping[str, Callable[[ReportQuery], Report]]] = {
    "cluster": {
        "AccountUtilizationByUser": _usage("Account/User", "Account", "tree"),
        "Utilization": Utilization,
        "UserUtilizationByAccount": _usage("User/Account", "Account", "rank"),
        "UserUtilizationByWckey": _usage("User/WCKey", "WCKey", "rank"),
        "WCKeyUtilizationByUser": _usage("WCKey/User", "WCKey", "tree"),
    },
    "job": {
        "SizesByAccount": partial(Sizes, "Account"),
        "SizesByAccountAndWckey": partial(Sizes, "Both"),
        "SizesByWckey": partial(Sizes, "WCKey"),
    },
    "user": {"TopUsage": partial(ByUser, "Top {} Users", "Account", "top")},
}
