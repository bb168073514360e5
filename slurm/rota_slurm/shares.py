"""Fair share as sshare lists it: for sshare itself, `rota shares` and a replay's `--shares`."""

import math
from typing import Any

import numpy as np

from rota.api import FairShareAlgorithm, Floats, Shares, Tree, UsageType
from rota.errors import PluginError, blame
from rota.runtime import ROOT, Choices, fairshare

MULTIFACTOR = "priority/multifactor"
_OWN_COLUMNS = ("norm_shares", "effective_usage", "fair_share", "level_fs")
COLUMNS = {
    "account": "Account",
    "user": "User",
    "partition": "Partition",
    "raw_shares": "RawShares",
    "norm_shares": "NormShares",
    "raw_usage": "RawUsage",
    "norm_usage": "NormUsage",
    "effective_usage": "EffectvUsage",
    "fair_share": "FairShare",
    "level_fs": "LevelFS",
}
"""sshare's title for each key of a row."""

Row = dict[str, Any]


class FairShare:
    """The site's algorithm or, under a priority that uses none, priority/multifactor's."""

    def __init__(self, choices: Choices) -> None:
        name = choices.chosen("fairshare")
        name = name or choices.build("priority", MULTIFACTOR).options.fairshare
        algorithm = choices.build("fairshare", name)
        self.name, self._algorithm = algorithm.name, algorithm.implementation
        self.tree = Tree(choices.site.accounts)

    def of(self, tree: Tree) -> Shares:
        return shares_of(self.name, self._algorithm, tree)

    def of_cluster(self) -> list[float | None]:
        """Each association's shares as a fraction of the cluster. `fairshare=parent` has none."""
        found: list[float | None] = [1.0]
        columns = self.tree.parent, self.tree.level_shares, self.tree.uses_parent
        for parent, share, has_none in zip(*(each[1:].tolist() for each in columns), strict=True):
            found.append(None if has_none else share * found[parent])
        return found

    def tree_at(self, usage: UsageType, now: int) -> Tree:
        """With the usage of the last priority calculation."""
        return self.tree.with_usage(usage.calculated(now), lambda row: usage.tres_seconds(row, now))

    def rows_at(self, usage: UsageType, now: int) -> list[Row]:
        tree = self.tree_at(usage, now)
        return list_shares(tree, self.of(tree), usage.current(now))


def cell(key: str, row: Row) -> object:
    """A value as sshare shows it. None is a blank, as for root's RawShares and NormUsage."""
    if key in ("raw_shares", "norm_usage") and row["account"] == ROOT and not row["user"]:
        return None
    return f"{row[key]:.6f}" if isinstance(row[key], float) else row[key]


def shares_of(name: str, algorithm: FairShareAlgorithm, tree: Tree) -> Shares:
    """What an algorithm gives, with all of it worked out and checked."""
    shares = fairshare.ask(name, algorithm, tree)
    try:
        given = dict(shares.columns()) if shares.columns else {}
    except Exception as error:
        raise blame(name, fairshare.HOOK, error) from error
    for column in given:
        if column not in _OWN_COLUMNS:
            choices = ", ".join(_OWN_COLUMNS)
            raise PluginError(
                name, fairshare.HOOK, f"{column} is not one of its columns: {choices}"
            )
    columns = {key: fairshare.checked_column(name, key, given[key], tree) for key in given}
    return Shares(shares.factor, lambda: columns)


def list_shares(tree: Tree, shares: Shares, current: Floats | None = None) -> list[Row]:
    """A JSON object for each association, depth first from root.

    `tree` holds the usage that `shares` came from. `current` is each association's own usage
    with what has been charged since then, which shows in `raw_usage` alone.
    """
    columns = {
        "norm_shares": tree.level_shares,
        "raw_usage": tree.usage if current is None else tree.sum_upward(current),
        "norm_usage": tree.norm_usage,
        "effective_usage": tree.level_usage,
        "fair_share": shares.factor,
        "level_fs": np.full(len(tree), np.nan),
        **(shares.columns() if shares.columns else {}),
    }
    cells = {name: column.tolist() for name, column in columns.items()}
    listed: list[Row] = []
    for row, entry in enumerate(tree.accounts.associations):
        listed.append(
            {
                "account": entry.account,
                "user": entry.user,
                "partition": entry.partition,
                "depth": listed[tree.accounts.parents[row]]["depth"] + 1 if row else 0,
                "raw_shares": "parent" if entry.shares is None else entry.shares,
                **{name: _as_json(column[row]) for name, column in cells.items()},
                "raw_usage": int(cells["raw_usage"][row]),
            }
        )
    return listed


def _as_json(value: float) -> float | str | None:
    if math.isnan(value):
        return None
    return "inf" if math.isinf(value) else value
