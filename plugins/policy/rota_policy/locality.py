"""A job that names data sets (`--data-sets`) prefers the nodes that hold or lately used them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rota.api import Duration, Floats, Job, JobEvent, Settings, Site, Words, hookimpl

HOLDS = 4
USED = 2
"""Points for each data set. Both are more than topology gives, so they go before it."""

FORMAT = 1


class LocalitySettings(Settings):
    data_set_lifetime: Duration = 24 * 3600
    """How long a node counts as having a data set after a job has used it there."""


class NodeData(Settings):
    section = "node"

    data_sets: Words = ()
    """The data sets that this node holds."""


class Locality:
    def __init__(self, site: Site) -> None:
        self._nodes = site.cluster.nodes
        self._lifetime = site.settings(LocalitySettings).data_set_lifetime
        self._holders: dict[str, list[int]] = {}
        for node, name in enumerate(self._nodes.names):
            for data_set in site.settings(NodeData, name).data_sets:
                self._holders.setdefault(data_set, []).append(node)
        self._used: dict[str, dict[int, int]] = {}
        """By data set and node, until when it counts as used."""
        self._now = self._next_sweep = 0

    @hookimpl
    def rota_node_score(self, job: Job) -> Floats | None:
        if not job.spec.data_sets:
            return None
        now = max(self._now, job.eligible or job.submit)
        scores = np.zeros(len(self._nodes))
        for data_set in set(job.spec.data_sets):
            points = np.zeros(len(self._nodes))
            points[[n for n, until in self._used.get(data_set, {}).items() if until > now]] = USED
            points[self._holders.get(data_set, [])] = HOLDS
            scores += points
        return scores if scores.any() else None

    @hookimpl
    def rota_on_events(self, events: Sequence[JobEvent]) -> None:
        for event in events:
            self._now, job = max(self._now, event.time), event.job
            if job.placement and event.kind in ("started", "requeued", "ended"):
                until = (job.due if event.kind == "started" else event.time) + self._lifetime
                for data_set in job.spec.data_sets:
                    used = self._used.setdefault(data_set, {})
                    used.update(dict.fromkeys(job.placement.nodes, until))
        if self._now >= self._next_sweep:
            self._sweep()

    def _sweep(self) -> None:
        self._next_sweep = self._now + max(self._lifetime, 60)
        fresh = (
            (data_set, {node: until for node, until in used.items() if until > self._now})
            for data_set, used in self._used.items()
        )
        self._used = {data_set: used for data_set, used in fresh if used}

    @hookimpl
    def rota_save_state(self) -> Any:
        names = self._nodes.names
        used = {
            data_set: {names[node]: until for node, until in nodes.items()}
            for data_set, nodes in self._used.items()
        }
        return {"format": FORMAT, "now": self._now, "used": used}

    @hookimpl
    def rota_restore_state(self, state: Any) -> None:
        if state is None:
            return
        index_of, self._now = self._nodes.index_of, state["now"]
        self._used = {
            data_set: {index_of[name]: until for name, until in nodes.items() if name in index_of}
            for data_set, nodes in state["used"].items()
        }


@hookimpl
def rota_policy(site: Site) -> Locality:
    return Locality(site)


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [LocalitySettings, NodeData]


@hookimpl
def rota_request_fields() -> list[str]:
    return ["data_sets"]
