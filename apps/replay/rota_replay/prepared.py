"""The arguments of the Python interface, with the history read once for any number of runs."""

import logging
import pickle
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from rota.errors import InputError
from rota.runtime import Plugins
from rota_replay.calibrated import with_calibration
from rota_replay.export_folder import exported_options
from rota_replay.history import History
from rota_replay.policy_objects import switch_on
from rota_replay.readers import read_history
from rota_replay.readers.sacctmgr import with_listings
from rota_replay.run import Replay, site_for
from rota_replay.window import windowed
from rota_slurm.options import SiteFiles
from rota_slurm.printing import printable

File = str | PathLike[str]


class Prepared:
    def __init__(
        self,
        history: Any,
        conf: File | None,
        settings: Mapping[str, object] | Iterable[str],
        exports: Iterable[File | None],
        events: File | None = None,
        reservations: File | None = None,
        calibration: File | None = None,
        **how_to_read: Any,
    ) -> None:
        """`exports` are the files of accounts, QOS and usage."""
        folder = exported_options(history)
        named = zip(("conf", "accounts", "qos", "usage"), (conf, *exports), strict=True)
        paths = [folder.get(name) if file is None else Path(file) for name, file in named]
        self.files = SiteFiles(paths[0], overrides_of(settings), *paths[1:])
        if not isinstance(history, History):
            history = read_history(history, **how_to_read)
        time_format, cluster = how_to_read.get("time_format"), how_to_read.get("cluster")
        listings = events or folder.get("events"), reservations or folder.get("reservations")
        history = with_listings(history, *listings, time_format, cluster)
        self._since = folder.get("since")
        self.history = with_calibration(history, calibration)
        self._plugins = Plugins()
        self._latest: dict[object, tuple[History, bytes]] = {}
        self._logged: set[str] = set()

    def windowed(self, since: int | str | None, warm_up: int | str | None) -> History:
        return windowed(self.history, self._since if since is None else since, warm_up)

    def replay(
        self, policies: Iterable[object], since: int | str | None, warm_up: int | str | None
    ) -> Replay:
        plugins = copy(self._plugins)
        overrides = (*self.files.overrides, *switch_on(policies, plugins))
        if (key := (overrides, since, warm_up)) not in self._latest:
            history = self.windowed(since, warm_up)
            site = site_for(history, replace(self.files, overrides=overrides))
            self._latest = {key: (history, pickle.dumps(site))}
        history, packed = self._latest[key]
        # A site keeps the settings that plugins have read, so each run gets a copy.
        run = Replay(history, pickle.loads(packed), plugins=plugins)
        run.announce(self._log)
        return run

    def _log(self, notice: str) -> None:
        if notice not in self._logged:
            self._logged.add(notice)
            logging.getLogger("rota").warning("%s", printable(notice))


def overrides_of(settings: Mapping[str, object] | Iterable[str]) -> tuple[str, ...]:
    if not isinstance(settings, Mapping):
        return (settings,) if isinstance(settings, str) else tuple(settings)
    overrides = []
    for key, value in settings.items():
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        named = all(isinstance(item, str | PathLike) for item in items)
        if key.lower().rstrip("+") == "policies" and not named:
            fix = "Give objects as policies=[...]"
            raise InputError("settings", f"{key} takes only names and files", fix)
        overrides.append(f"{key}={','.join(map(str, items))}")
    return tuple(overrides)
