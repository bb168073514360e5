"""The controller as one caller may use it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from rota.api import Partition, Site
from rota_live.calls.call import Call, Caller
from rota_live.calls.queries import answer
from rota_live.calls.rights import ADMINISTRATOR, OPERATOR, Denied
from rota_live.controller import Controller
from rota_live.controller.dialogue import shown_caller
from rota_live.controller.statistics import Statistics
from rota_live.interactive.session import InteractiveSession
from rota_live.view.accounting import AccountingView
from rota_live.view.config import ConfigView
from rota_live.view.jobs import JobsView
from rota_live.view.nodes import NodesView
from rota_live.view.queue import QueueView
from rota_live.view.subject import Subject
from rota_live.view.usage import UsageView

if TYPE_CHECKING:
    from rota_live.view.forecast import ForecastView


class ControllerView(Subject):
    """Actions check the caller's rights, and raise `Refused`.

    Questions leave out what PrivateData keeps from the caller, and raise if that is all.

    Reconfiguring and sacctmgr replace `site`, `queue`, `nodes` and every unfinished `Job`, and a
    submission may replace `site`. Those kept across an `await` describe the cluster as it was.
    """

    def __init__(self, controller: Controller, caller: Caller) -> None:
        super().__init__(controller, caller)
        self.started_at = controller.started_at
        self.jobs = JobsView(controller, caller)
        self.accounting = AccountingView(controller, caller)
        self.config = ConfigView(controller, caller)

    @property
    def queue(self) -> QueueView:
        return QueueView(self._controller.engine, self._privacy)

    @property
    def nodes(self) -> NodesView:
        return NodesView(self._controller, self._caller)

    @property
    def usage(self) -> UsageView:
        return UsageView(self._controller, self._caller)

    @property
    def forecast(self) -> "ForecastView":
        from rota_live.view.forecast import ForecastView  # few controllers are ever asked

        return ForecastView(self._controller, self._caller)

    @property
    def site(self) -> Site:
        """What PrivateData hides of its `accounts` is blank. Its `cluster` is as configured."""
        return self._privacy.shown_site()

    @property
    def partitions(self) -> Mapping[str, Partition]:
        """To show, by name."""
        self._privacy.require("partitions")
        return self._controller.site.cluster.partitions

    @property
    def hidden(self) -> frozenset[str]:
        """The values of PrivateData that hold for the caller, to say that an answer is partial."""
        return self._privacy.hidden

    @property
    def now(self) -> int:
        return self._controller.now

    @property
    def statistics(self) -> Statistics:
        return self._controller.statistics

    @property
    def is_admin(self) -> bool:
        return self._has(ADMINISTRATOR)

    @property
    def is_operator(self) -> bool:
        """Administrators are operators too."""
        return self._has(OPERATOR)

    @property
    def is_coordinator(self) -> bool:
        """Of any account."""
        return bool(self._coordinated)

    def require_admin(self) -> None:
        self._require(ADMINISTRATOR)

    def require_operator(self) -> None:
        self._require(OPERATOR)

    def ask(self, name: str, args: Mapping[str, Any] | None = None) -> Any:
        """What a plugin's `rota_query` answers to the caller."""
        if not self._privacy.may_ask(name):
            raise Denied("PrivateData is set, and PublicQueries does not list this query")
        engine, caller = self._controller.engine, shown_caller(self._caller, self._controller.site)
        return answer(engine, name, {} if args is None else args, caller, self.now)

    async def committed(self) -> None:
        """Wait until the scheduler has seen the command's changes, and they are on disk."""
        await self._controller.committed()

    async def open_session(self, call: Call) -> InteractiveSession:
        """For srun and salloc, before they read their arguments."""
        session = InteractiveSession(call, self._controller)
        await call.flush()
        return session

    def reset_statistics(self) -> None:
        self._require(OPERATOR)
        self._controller.statistics = self.statistics.restarted(self.now)
        self._log("reset the statistics")

    def shut_down(self, *, kill_jobs: bool = False) -> None:
        """Stop the controller. Running jobs carry on, unless all are to be cancelled."""
        self._require(ADMINISTRATOR)
        self._log("stopped the controller" + ", and cancelled every job" * kill_jobs)
        self._controller.shut_down(kill_jobs=kill_jobs)


Command = Callable[[Call, ControllerView], Awaitable[int | None]]
