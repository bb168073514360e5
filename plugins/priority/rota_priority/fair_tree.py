"""fairshare/fair_tree: all users of an account rank above all users of a better-served sibling."""

from collections.abc import Callable, Mapping

import numpy as np

from rota.api import FairShareAlgorithm, Floats, Shares, Site, Tree, hookimpl, ratio
from rota_priority.walk import Walk

_LAST = 1e300


def fair_tree(tree: Tree) -> Shares:
    """Walk the tree depth first, taking siblings by falling LevelFS, which is shares over usage.

    Of N users, the first that is reached gets N / N, the next (N - 1) / N, and so on.
    """
    walk, usage_per_share = tree.derived(_prepared)
    factor = walk.rank(by=usage_per_share(tree.usage))
    return Shares(factor, lambda: _sshare_columns(tree, factor))


def _prepared(tree: Tree) -> tuple[Walk, Callable[[Floats], Floats]]:
    """Among siblings, rising usage for each share is falling LevelFS.

    Being one division of raw figures, it comes out equal for equal ratios, so that they tie.
    """
    if (tree.shares[1:] == 1).all():
        return Walk(tree), lambda usage: usage
    # A user with `fairshare=parent` comes first, and one with no shares last, whatever is used.
    shareless = tree.shares == 0
    shares = np.where(shareless, np.inf, tree.shares)
    penalty = _LAST * (shareless & ~tree.uses_parent)
    return Walk(tree), lambda usage: usage / shares + penalty


def _sshare_columns(tree: Tree, factor: Floats) -> Mapping[str, Floats]:
    shares, usage = tree.level_shares, tree.level_usage
    with np.errstate(over="ignore"):
        level_fs = np.where((usage == 0) & (shares > 0), np.inf, ratio(shares, usage))
    usage[0], level_fs[0] = 1, np.nan
    return {
        "norm_shares": np.where(tree.uses_parent, shares[tree.parent], shares),
        "effective_usage": usage,
        "fair_share": np.where(tree.is_user, factor, np.nan),
        "level_fs": np.where(tree.uses_parent, np.nan, level_fs),
    }


@hookimpl
def rota_fairshare_algorithms() -> Mapping[str, Callable[[Site], FairShareAlgorithm]]:
    return {"fairshare/fair_tree": lambda site: fair_tree}
