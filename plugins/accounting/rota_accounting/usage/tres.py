"""Past usage by trackable resource, which the limits on TRES minutes and wall time read."""

from collections.abc import Hashable, Mapping

import numpy as np

from rota.api import Job, Site, Tree, allocated_tres
from rota_accounting.usage.ledger import Ledger
from rota_accounting.usage.periods import Periods


class TresUsage:
    """A row for each association and then for each QOS, and a column for each resource."""

    def __init__(self, site: Site, periods: Periods, charges_last_part: bool, tree: Tree) -> None:
        accounts, self._cluster = site.accounts, site.cluster
        self.columns = (*site.cluster.tres, "wall")
        self._sizes = tree.sum_upward(np.ones(len(tree))).astype(int).tolist()
        fading = [name for name, qos in accounts.qos.items() if "NoDecay" not in qos.flags]
        lasting = [name for name, qos in accounts.qos.items() if "NoDecay" in qos.flags]
        self.fading = Ledger(
            np.zeros((len(tree) + len(fading), len(self.columns))), periods, charges_last_part
        )
        self.lasting = Ledger(
            np.zeros((len(lasting), len(self.columns))),
            Periods(periods.origin, periods.length, half_life=0),
            charges_last_part,
        )
        self.qos_rows = {name: (self.fading, row) for row, name in enumerate(fading, len(tree))}
        self.qos_rows |= {name: (self.lasting, row) for row, name in enumerate(lasting)}
        self._open: dict[int, list[tuple[Ledger, Hashable]]] = {}

    def start(self, job: Job, factor: float, since: int) -> None:
        held = allocated_tres(job.shape, job.placement, self._cluster) if job.placement else {}
        held |= {"billing": int(job.billing), "wall": 1}
        rate = np.array([held.get(name, 0) * factor for name in self.columns], np.float64)
        names = {job.qos, job.shape.partition.qos or job.qos}
        payers = [self.qos_rows[q] for q in names if q in self.qos_rows]
        if job.association >= 0:
            payers.append((self.fading, job.association))
        for ledger, row in payers:
            ledger.open((job.id, row), row, rate, since)
        self._open[job.id] = [(ledger, (job.id, row)) for ledger, row in payers]

    def stop(self, job: Job, now: int) -> None:
        for ledger, key in self._open.pop(job.id, ()):
            ledger.close(key, now)

    def of(self, owner: int | str) -> Mapping[str, float]:
        if isinstance(owner, str) and owner in self.qos_rows:
            ledger, first = self.qos_rows[owner]
            rows = slice(first, first + 1)
        elif isinstance(owner, int) and owner >= 0:
            ledger, rows = self.fading, slice(owner, owner + self._sizes[owner])
        else:
            return dict.fromkeys(self.columns, 0.0)
        return dict(zip(self.columns, ledger.current(rows).sum(axis=0).tolist(), strict=True))
