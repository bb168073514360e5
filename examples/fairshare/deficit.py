"""A fourth fair-share algorithm: points for how far one is below one's share, level by level.

Unlike Fair Tree's ranks, it tells a little over from far over, and unlike the classic factor it
does not fall to 0 for a small share. Try it from this folder:

    rota shares --accounts accounts.cfg --usage sshare.txt \\
        --set Policies=./deficit.py --set FairShareType=fairshare/deficit
"""

import numpy as np

from rota.api import Shares, Tree, hookimpl, ratio


def deficit(tree: Tree) -> Shares:
    """0.5 is on target. Each level down counts half as much as the one above."""
    share, used = tree.level_shares, tree.level_usage
    owed = np.where(tree.uses_parent, 0, ratio(share - used, np.maximum(share, used)))
    factor, step = np.full(len(tree), 0.5), 0.25
    for rows, parents in tree.levels:
        factor[rows] = factor[parents] + step * owed[rows]
        step /= 2
    return Shares(factor)


@hookimpl
def rota_fairshare_algorithms():
    return {"fairshare/deficit": lambda site: deficit}
