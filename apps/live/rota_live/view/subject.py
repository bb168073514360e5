"""What each part of the view starts from: the controller, and who is calling."""

from rota_live.calls import coordinators, rights
from rota_live.calls.call import Caller
from rota_live.calls.privacy import Privacy
from rota_live.controller import Controller


class Subject:
    def __init__(self, controller: Controller, caller: Caller) -> None:
        self._controller, self._caller = controller, caller
        self._known_privacy: Privacy | None = None

    @property
    def _privacy(self) -> Privacy:
        """As of now: a command may outlast the caller's rights."""
        controller, known = self._controller, self._known_privacy
        if known is None or known.site is not controller.site:
            known = Privacy(self._caller, controller.site, controller.private_data)
            self._known_privacy = known
        return known

    def _has(self, level: int) -> bool:
        return rights.level(self._caller, self._controller.site.accounts) >= level

    @property
    def _coordinated(self) -> set[str]:
        return coordinators.coordinated(self._caller, self._controller.site.accounts)

    def _coordinates(self, account: str | None) -> bool:
        return self._privacy.coordinates(account)

    def _require(self, level: int) -> None:
        if not self._has(level):
            raise rights.Denied

    def _log(self, deed: str) -> None:
        self._controller.audit_log.note(self._caller, deed)
