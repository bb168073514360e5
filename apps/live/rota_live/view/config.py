"""The configuration in force, and changes to it."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from rota.api import Accounts
from rota.notation import compress_hostlist
from rota_live.calls.rights import ADMINISTRATOR
from rota_live.controller.audit_log import shown
from rota_live.view.subject import Subject
from rota_slurm.audit import Audit, show_config, site_notices
from rota_slurm.sbatch.options import Added, added_options


class ConfigView(Subject):
    @property
    def path(self) -> str:
        """Of slurm.conf."""
        return self._controller.sources.conf

    @property
    def added_options(self) -> Added:
        """What plugins add to the options of sbatch, srun and salloc."""
        return added_options(self._controller.engine.assembly)

    def values(self) -> dict[str, str]:
        """The keys that `scontrol show config` lists."""
        values = show_config(self._controller.site, self._controller.choices)
        if private := self._controller.private_data:  # in full, however it was written
            values["PrivateData"] = ",".join(sorted(private)).lower()
        return values

    def notices(self) -> list[str]:
        """What `rota up` would say of it."""
        return site_notices(self._controller.site, self._controller.choices)

    def account_warnings(self) -> list[str]:
        """Those of `rota check` that come from the accounts, as of limits that will not hold."""
        if self._privacy.hidden:
            return []
        site, choices = self._controller.site, self._controller.choices
        bare = replace(site, accounts=Accounts())
        with closing(choices.for_site(bare)) as trial:
            anyway = Audit(bare, trial).warnings()
        return [warning for warning in Audit(site, choices).warnings() if warning not in anyway]

    def plugin_keys(self, section: str) -> list[str]:
        """The fields that the active plugins' settings have in a section, such as `partition`."""
        audit = Audit(self._controller.site, self._controller.choices)
        models = [model for plugin in audit.active for model in audit.models(plugin)]
        return [name for model in models if model.section == section for name in model.model_fields]

    def update_partition(self, name: str, pairs: Mapping[str, str] | None) -> None:
        """Change or create a partition, by slurm.conf's keys; None deletes it."""
        self._require(ADMINISTRATOR)
        self._controller.update_partition(name, pairs)
        given = " ".join(f"{key}={shown(value)}" for key, value in (pairs or {}).items())
        self._log(
            f"deleted partition {name}" if pairs is None else f"set partition {name}: {given}"
        )

    def update_features(self, features: Mapping[str, Sequence[str]]) -> None:
        """Give nodes other features, by name, until the next reconfigure."""
        self._require(ADMINISTRATOR)
        self._controller.update_features(features)
        alike: dict[str, list[str]] = {}
        for node, given in features.items():
            alike.setdefault(",".join(given), []).append(node)
        for names, nodes in alike.items():
            self._log(f"set the features of {compress_hostlist(nodes)} to {shown(names)}")

    def reconfigure(self) -> list[str]:
        """Read the files again, and return notices. If that raises, nothing has changed."""
        self._require(ADMINISTRATOR)
        notices = self._controller.reconfigure()
        self._log("reconfigured")
        return notices
