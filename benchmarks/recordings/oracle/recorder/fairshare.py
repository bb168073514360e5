"""Random account trees with known usage, seen through sshare under the three algorithms."""

import copy
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from .lab import NO_DECAY, Json, Usage, cluster

LABS = 6
STYLES = [
    "plain",
    "parent_users",
    "parent_accounts",
    "zeros",
    "tied_users",
    "tied_accounts",
    "user_ties_account",
    "proportional",
    "mixed",
]
ALGORITHMS = {
    "fair_tree": "",
    "classic": "PriorityFlags=NO_FAIR_TREE\n",
    "depth_oblivious": "PriorityFlags=DEPTH_OBLIVIOUS\n",
}
USERS = ["ann", "bob", "cat", "dan", "eve", "fay", "gus", "hal", "ivy", "jon", "kim", "lee"]
POLICY = "PriorityType=priority/multifactor\nPriorityWeightFairshare=10000\n" + NO_DECAY
HARDWARE = "NodeName=n1 CPUs=1\nPartitionName=main Nodes=ALL Default=YES\n"


@dataclass
class Account:
    shares: int | str
    users: dict[str, tuple[int | str, int]] = field(default_factory=dict)  # shares, usage
    children: list["Account"] = field(default_factory=list)

    def walk(self) -> Iterator["Account"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def usage(self) -> int:
        return sum(raw for account in self.walk() for _, raw in account.users.values())


def grow(rng: Random, style: str, depth: int) -> Account:
    """A tree whose deepest users are `depth` levels below root."""
    tied = style in ("tied_users", "tied_accounts", "user_ties_account", "mixed")

    def shares(kind: str) -> int | str:
        if style in (f"parent_{kind}", "mixed") and rng.random() < 0.35:
            return "parent"
        if style in ("zeros", "mixed") and rng.random() < 0.2:
            return 0
        return rng.choice([1, 1, 2, 4] if tied else [1, 2, 3, 5, 10, 25, 40, 100, 333])

    def user() -> tuple[int | str, int]:
        own = shares("users")
        if rng.random() < (0.35 if style in ("zeros", "mixed") else 0.08):
            return own, 0
        if style == "proportional":
            return own, int(own) * 3600
        return own, rng.choice([3600, 3600, 7200]) if tied else int(10 ** rng.uniform(4, 7))

    root = Account(1)
    levels = [(root, 1)]
    for level in range(2, depth + 1):
        levels[-1][0].children.append(child := Account(shares("accounts")))
        levels.append((child, level))
    for _ in range(rng.randint(1, 3) if depth > 1 else 0):
        parent, level = rng.choice([pair for pair in levels if pair[1] < depth])
        parent.children.append(child := Account(shares("accounts")))
        levels.append((child, level + 1))
    for account, _ in levels:
        count = rng.choice([0, 0, 1, 2] if account.children else [1, 2, 2, 3, 4])
        account.users = {name: user() for name in rng.sample(USERS, count + 3 * (depth == 1))}
        rng.shuffle(account.children)
    if depth > 1:
        parent = rng.choice([account for account in root.walk() if account.children])
        twin = min(parent.children, key=lambda child: len(list(child.walk())))
        if style == "tied_accounts":
            parent.children.append(copy.deepcopy(twin))
        if style == "user_ties_account":
            parent.users["tia"] = twin.shares, twin.usage()
        if style == "zeros":
            parent.children.append(Account(rng.choice([0, 7])))
    return root


def describe(root: Account) -> tuple[str, Usage]:
    """The tree as `sacctmgr load` reads it, and its usage. Creation order is name order."""
    letters = itertools.chain(["root"], "abcdefghijklmnopqrstuvwxyz")
    names = {id(account): name for account, name in zip(root.walk(), letters, strict=False)}
    lines, usage, default = ["Cluster - 'lab'"], [], dict[str, str]()
    for account in root.walk():
        name = names[id(account)]
        lines.append(f"Parent - '{name}'")
        for user, (shares, raw) in sorted(account.users.items()):
            lines.append(
                f"User - '{user}':DefaultAccount='{default.setdefault(user, name)}'"
                f":Fairshare={shares}"
            )
            usage.append((name, user, raw))
        lines += [
            f"Account - '{names[id(child)]}':Fairshare={child.shares}" for child in account.children
        ]
    return "\n".join(lines) + "\n", usage


def number(cell: str) -> int | float | str | None:
    if cell in ("", "parent", "inf", "nan", "-nan"):
        return cell or None
    return float(cell) if "." in cell else int(cell)


def record(rng: Random, index: int) -> list[Json]:
    cases = []
    with cluster(POLICY + HARDWARE) as slurm:
        for position, style in enumerate(STYLES):
            depth = max(1 + (index + position) % 5, 2 if "account" in style else 1)
            text, usage = describe(grow(rng, style, depth))
            if style == "plain" and index % 6 == 1:
                style, usage = "no_usage", [(account, user, 0) for account, user, _ in usage]
            damping = rng.choice(["", "", f"FairShareDampeningFactor={rng.choice([2, 3, 10])}\n"])
            accounts = slurm.load_accounts(text)
            runs = []
            for algorithm, flags in ALGORITHMS.items():
                oblivious = algorithm == "depth_oblivious"
                slurm.recalculate(POLICY + damping + flags + HARDWARE, usage, hurry=oblivious)
                if oblivious:  # wrong until an sshare and then a calculation: see README.md
                    slurm.run("sshare", "-a")
                    slurm.calculation_after(time.time())
                header, *rows = slurm.table("sshare", "-a", "-l", "-P")
                end = header.index("GrpTRESMins")
                shown = [[row[0], row[1] or None, *map(number, row[2:end])] for row in rows]
                assert {(r[0], r[1], r[4]) for r in shown} >= set(usage), "usage was not loaded"
                runs.append(
                    {
                        "algorithm": algorithm,
                        "conf": POLICY + damping + flags,
                        "columns": header[:end],
                        "sshare": shown,
                    }
                )
            cases.append({"style": style, "accounts": accounts, "usage": usage, "runs": runs})
    return cases
