"""Builds the live site from its files, and remembers which files those are."""

import glob
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rota.api import Accounts, Association, Qos, Site, User
from rota.runtime import CoreSettings
from rota_live.controller.host_gpus import within_inherited
from rota_live.home import Home, serves_everyone
from rota_live.home.ownership import require_private
from rota_node.plugin import NodeSettings
from rota_slurm.conf import Config, load_config
from rota_slurm.conf.policy_files import neighbours
from rota_slurm.text import lines_of
from rota_slurm.zones import own_zone

Edit = tuple[str, Mapping[str, str] | None]
_ACCOUNTS = TypeAdapter(tuple[list[Association], list[Qos], list[User]])


@dataclass(frozen=True)
class Sources:
    """Where the configuration comes from. It is journalled, so a bare `rota up` starts the same."""

    conf: str
    overrides: list[str] = field(default_factory=list)
    partitions: list[Edit] = field(default_factory=list)
    """scontrol's changes, which last until the files are read on request again."""
    features: dict[str, list[str]] = field(default_factory=dict)
    """Those that scontrol has given to nodes, which last as long."""

    def saved(self, home: Home) -> dict[str, Any]:
        """A file inside the home is named from there, so that the home can be moved."""
        return asdict(self) | {"conf": self.conf.removeprefix(f"{home.path}/")}

    @classmethod
    def restored(cls, saved: dict[str, Any], home: Home) -> "Sources":
        return replace(cls(**saved), conf=str(home.path / saved["conf"]))

    def load(self, home: Home | None = None) -> Config:
        if serves_everyone() and Path(self.conf).exists():
            require_private(Path(self.conf))
        own = home.overrides.read_text().split() if home and home.overrides.exists() else []
        overrides = [*own, *self.overrides]
        config = load_config(Path(self.conf), overrides)
        if private := _private_in_database(config):
            overrides.append(private)
            config = load_config(Path(self.conf), overrides)
        if fewer := within_inherited(config):
            config = load_config(Path(self.conf), [*overrides, fewer])
            config.document.notices.append(f"an inherited variable hides GPUs, so {fewer}")
        if serves_everyone():
            policies = [
                Path(name) for name in config.read(CoreSettings).policies if name.endswith(".py")
            ]
            policies += [file for p in policies if p.is_file() for file in neighbours(p).values()]
            nodes = config.read(NodeSettings)
            scripts = _script_paths(nodes.prolog) + _script_paths(nodes.epilog)
            folder = config.path.parent if config.path else Path("/")
            scripts += [folder / name for name in (nodes.task_prolog, nodes.task_epilog) if name]
            scripts += _script_paths(config.written("MailProg") or "")
            if "lua" in (config.written("JobSubmitPlugins") or "").lower():
                policies += filter(None, [config.beside("job_submit.lua")])
            for path in (*config.files, *policies, *scripts):
                if path.exists():
                    require_private(path)
        for name, pairs in self.partitions:
            if pairs is not None or name in config.cluster.partitions:
                config = config.with_partition(name, pairs)
        known = config.cluster.nodes.index_of if self.features else {}
        given = {name: features for name, features in self.features.items() if name in known}
        return config.with_features(given) if given else config


def _private_in_database(config: Config) -> str:
    """A setting that adds the PrivateData of slurmdbd.conf, whose part the controller plays too."""
    path = config.path and config.path.with_name("slurmdbd.conf")
    # That file is often root's alone, and a cluster of anyone else's serves just that user.
    if not (path and serves_everyone() and path.is_file()):
        return ""
    # Only this key is read, so that no message can show the database's password.
    lines = "\n".join(lines_of(path.read_bytes(), str(path), lambda notice: None))
    given = re.findall(r'(?im)^\s*PrivateData\s*=\s*"?([^"#\n]*)', lines)
    values = " ".join([config.written("PrivateData") or "", *given]).replace(",", " ").split()
    return f"PrivateData={','.join(values)}" if given and values else ""


def _script_paths(patterns: str) -> list[Path]:
    """With the folders that a pattern searches: whoever can add a file there has it run."""
    paths: list[Path] = []
    for pattern in map(Path, filter(None, patterns.split(","))):
        for part in (pattern, *pattern.parents):
            paths += map(Path, glob.glob(str(part)))
            if glob.escape(str(part)) == str(part):
                break
    return paths


def live_site(config: Config, accounts: Accounts) -> Site:
    return Site(config=config, accounts=accounts, replay=False, timezone=own_zone())


def accounts_to_json(accounts: Accounts) -> Any:
    parts = list(accounts.associations), list(accounts.qos.values()), list(accounts.users.values())
    return _ACCOUNTS.dump_python(parts, mode="json", exclude_defaults=True)


def accounts_from_json(saved: Any) -> Accounts:
    return Accounts(*_ACCOUNTS.validate_python(saved))
