"""fairshare/classic: the factor halves each time that usage grows by the association's share."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from rota.api import FairShareAlgorithm, Floats, Settings, Shares, Site, Tree, hookimpl
from rota_priority.halving import Dampening, halving_shares


def classic(tree: Tree, dampening: float = 1) -> Shares:
    """Below the first level, effective usage lies between an association's own and its parent's.

    The larger its part of its siblings' shares, the nearer it is to the parent's.
    """
    usage = tree.norm_usage
    pull = tree.derived(_pull)
    effective = usage.copy()
    for rows, parents in tree.levels[1:]:
        own = usage[rows]
        effective[rows] = own + (effective[parents] - own) * pull[rows]
    return halving_shares(tree, effective, dampening)


def _pull(tree: Tree) -> Floats:
    """With `fairshare=parent`, or where no sibling has shares, it is all the way."""
    all_the_way = tree.uses_parent | (tree.sum_over_siblings(tree.shares) == 0)
    return np.where(all_the_way, 1, tree.level_shares)


@hookimpl
def rota_fairshare_algorithms() -> Mapping[str, Callable[[Site], FairShareAlgorithm]]:
    return {"fairshare/classic": lambda site: partial(classic, dampening=Dampening.of(site))}


@hookimpl
def rota_config_models() -> Iterable[type[Settings]]:
    return (Dampening,)
