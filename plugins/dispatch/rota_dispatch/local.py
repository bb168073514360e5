"""dispatch/local: one agent on this host plays every node, whatever hardware they claim."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rota.api import DispatchType, Site, hookimpl
from rota_dispatch import NodeOrder, NodeReport

if TYPE_CHECKING:
    from rota_dispatch.agent_process import AgentProcess


class LocalDispatch:
    one_host = True

    def __init__(self, site: Site) -> None:
        self._site = site
        self._agent: AgentProcess | None = None

    async def start(self, home: Path, deliver: Callable[[NodeReport], None]) -> None:
        from rota_dispatch.agent_process import AgentProcess  # a replay has no need of asyncio

        self._agent = AgentProcess(home, self._site.cluster.nodes.names, deliver)

    def send(self, order: NodeOrder) -> None:
        if self._agent:
            self._agent.send(order)

    async def stop(self) -> None:
        if self._agent:
            await self._agent.stop()


@hookimpl
def rota_dispatch_types() -> Mapping[str, Callable[[Site], DispatchType]]:
    return {"dispatch/local": LocalDispatch}
