"""`select/cons_tres`: jobs share nodes, and consume CPUs, memory and generic resources."""

from collections.abc import Callable, Mapping

from rota.api import SelectType, Settings, Site, hookimpl
from rota_select.picking import Pick, best_fit, least_loaded
from rota_select.settings import (
    ConsTresSettings,
    PartitionSelectSettings,
    UnitSettings,
    consumable_rules,
)
from rota_select.widening import WideningSelector


class ConsTres(WideningSelector):
    def __init__(self, site: Site) -> None:
        super().__init__(site, consumable_rules, site.cluster.nodes.weight)

    def choose(self, pick: Pick) -> None:
        if pick.demand.rules.least_loaded:
            least_loaded(pick)
        else:
            best_fit(pick)


@hookimpl
def rota_select_types() -> Mapping[str, Callable[[Site], SelectType]]:
    return {"select/cons_tres": ConsTres, "select/cons_res": ConsTres}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [UnitSettings, ConsTresSettings, PartitionSelectSettings]
