"""fairshare/depth_oblivious: like classic, but factors do not bunch up in a deep or uneven tree."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from rota.api import FairShareAlgorithm, Settings, Shares, Site, Tree, hookimpl, ratio
from rota_priority.halving import Dampening, cluster_shares, halving_shares


def depth_oblivious(tree: Tree, dampening: float = 1) -> Shares:
    """An association's usage ratio is its parent's, times its own among its siblings to a power.

    The power is 1, unless one is over its share and the other under. Then the further the parent
    is from its share, the less the association's own ratio counts.
    """
    usage, shares = tree.norm_usage, tree.derived(cluster_shares)
    effective = usage.copy()
    with np.errstate(all="ignore"):
        local = ratio(usage, shares) / ratio(tree.sum_over_siblings(usage), shares[tree.parent])
        for rows, parents in tree.levels[1:]:
            inherited = effective[parents]
            above, own = inherited / shares[parents], local[rows]
            log_above = np.log(above)
            power = np.where(log_above * np.log(own) < 0, 1 / (1 + (5 * log_above) ** 2), 1)
            blended = shares[rows] * above * own**power
            # Where any of these is 0 there is no ratio, and plain usage stands.
            blended = np.where(blended > 0, blended, usage[rows])
            effective[rows] = np.where(tree.uses_parent[rows], inherited, blended)
    return halving_shares(tree, effective, dampening)


@hookimpl
def rota_fairshare_algorithms() -> Mapping[str, Callable[[Site], FairShareAlgorithm]]:
    def build(site: Site) -> FairShareAlgorithm:
        return partial(depth_oblivious, dampening=Dampening.of(site))

    return {"fairshare/depth_oblivious": build}


@hookimpl
def rota_config_models() -> Iterable[type[Settings]]:
    return (Dampening,)
