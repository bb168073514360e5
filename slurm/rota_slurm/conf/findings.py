"""Sorts the keys that a site has set by what rota does with them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from rota.api import Settings
from rota.errors import InputError
from rota.notation import nearest, split_list
from rota.runtime import CoreSettings, RequeueSettings
from rota_slurm.conf.binding import Key, keys_of
from rota_slurm.conf.catalogue import CATALOGUE, FLAGS, Known, unread_under
from rota_slurm.conf.cgroup import CgroupConf, cgroup_conf
from rota_slurm.conf.config import ClusterKeys, Config
from rota_slurm.conf.lines import Entry
from rota_slurm.conf.nodes import NodeKeys
from rota_slurm.conf.partitions import JobDefaults, PartitionKeys
from rota_slurm.conf.records import Record, fold
from rota_slurm.conf.roles import RoleKeys
from rota_slurm.printing import printable

Effect = Literal["in_effect", "irrelevant", "not_honoured", "switched_off", "unknown"]
Models = Mapping[str, Iterable[type[Settings]]]
"""Models by the name of whoever declares them."""

CORE = "core"
CORE_MODELS: tuple[type[Settings], ...] = (
    RoleKeys,
    CoreSettings,
    RequeueSettings,
    ClusterKeys,
    JobDefaults,
    NodeKeys,
    PartitionKeys,
)
_READ_WITHOUT_A_MODEL = {
    "SchedulerParameters": ("killinvaliddepend",),
    "NodeSet": ("nodeset", "features", "nodes"),
    "DownNodes": ("downnodes", "state", "reason"),
    "gres.conf": ("nodename", "name", "type", "count", "file", "multiplefiles", "autodetect"),
    "cgroup.conf": tuple(map(fold, CgroupConf.model_fields)),
}
_GRES_FLAGS = (
    *("countonly", "env_uuid", "no_gpu_env", "opencl_env"),
    *("nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env"),
)
_WHERE = {
    "global": "on a line of its own",
    "SchedulerParameters": "inside SchedulerParameters",
    "node": "on a NodeName line",
    "partition": "on a PartitionName line",
}


@dataclass(slots=True)
class Finding:
    """One key, or one value of it. A key of nodes or partitions has a place for each line."""

    section: str
    key: str
    effect: Effect
    note: str = ""
    by: tuple[str, ...] = ()
    """Who carries it out."""
    values: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    of_flags: bool = False
    """It is about these values only: the key's others may fare differently."""
    live_only: bool = False
    """It changes no schedule, so only real jobs miss it."""

    @property
    def with_values(self) -> str:
        if self.section == "SchedulerParameters" and self.values == ["yes"]:
            return self.key
        return f"{self.key}={printable((',' if self.of_flags else '|').join(self.values), 60)}"

    @property
    def label(self) -> str:
        """Enough to find it by."""
        name = self.with_values if self.of_flags else self.key
        return (
            name
            if self.section in ("global", "SchedulerParameters")
            else f"{name} ({self.section})"
        )

    @property
    def matters(self) -> bool:
        """Whether it changes a schedule in Slurm, at the values that it has."""
        known = CATALOGUE[self.section].get(fold(self.key))
        return bool(known and known.scheduling and not all(map(known.is_idle, self.values)))


class Declarations:
    """Who declares which key."""

    def __init__(self, models: Models) -> None:
        self.sections: dict[str, dict[str, list[tuple[str, Key]]]] = {s: {} for s in CATALOGUE}
        self.not_honoured: dict[str, str] = {}
        for owner, declared in models.items():
            for model in declared:
                for folded, key in keys_of(model).items():
                    self.sections[model.section].setdefault(folded, []).append((owner, key))
                for keys, instead in model.not_honoured.items():
                    self.not_honoured |= dict.fromkeys(fold(keys).split(), instead)

    def of(self, section: str, folded: str) -> list[tuple[str, Key]]:
        return self.sections[section].get(folded, [])

    def names(self, section: str) -> list[str]:
        return [keys[0][1].name for keys in self.sections[section].values()]


def shown_value(entry: Entry) -> str:
    """The value, unless it is a password."""
    return "(hidden)" if fold(entry.key).endswith(("pass", "password", "secret")) else entry.value


def sort_keys(config: Config, active: Models, inactive: Models) -> list[Finding]:
    """`active` are the models of plugins in use, and `inactive` of the rest that are installed."""
    cgroup_conf(config)  # for its notices
    declared = Declarations({CORE: CORE_MODELS, **active})
    classifier = _Classifier(declared, Declarations(inactive), config)
    merged: dict[tuple[object, ...], Finding] = {}
    seen: set[tuple[str, Entry]] = set()
    for section, record in _records(config):
        for folded, entry in record.items():
            if (section, entry) in seen or (section, folded) == ("global", "schedulerparameters"):
                continue
            seen.add((section, entry))
            for value, new in classifier.classify(section, folded, entry):
                finding = merged.setdefault((section, fold(new.key), new.effect, new.note), new)
                finding.values.append(value)
                finding.places.append(entry.place)
    for finding in merged.values():
        finding.values = list(dict.fromkeys(finding.values))
        finding.places = list(dict.fromkeys(finding.places))
    return list(merged.values())


def _records(config: Config) -> Iterator[tuple[str, Record]]:
    document = config.document
    for section, records in (
        ("global", [document.settings]),
        ("SchedulerParameters", [document.options]),
        ("node", {id(record): record for record in document.nodes.values()}.values()),
        ("partition", document.partitions.values()),
        ("NodeSet", document.node_sets.values()),
        ("DownNodes", document.down_nodes),
        ("FrontendName", document.frontends),
        ("PowerAction", document.power_actions),
        ("gres.conf", _companion(config, "gres.conf")),
        ("cgroup.conf", _companion(config, "cgroup.conf")),
    ):
        for record in records:
            yield section, record


def _companion(config: Config, name: str) -> list[Record]:
    try:
        lines = config.companion_lines(name) or ()
    except InputError as error:  # a file that nothing else reads must not stop a cluster
        config.note(f"{name} is not honoured, and cannot be read: {error}")
        return []
    return [{fold(entry.key): entry for entry in line} for line in lines]


class _Classifier:
    def __init__(self, active: Declarations, inactive: Declarations, config: Config) -> None:
        self._active, self._inactive = active, inactive
        self._settings = config.document.settings
        self._hints: dict[tuple[str, str], str] = {}

    def classify(self, section: str, folded: str, entry: Entry) -> Iterator[tuple[str, Finding]]:
        """The finding for the whole value, or one for each flag in it."""
        known = CATALOGUE[section].get(folded)
        name = known.name if known and fold(entry.key) == folded else entry.key
        readers = self._active.of(section, folded)
        declared = readers if readers or known else self._inactive.of(section, folded)
        value = shown_value(entry)
        if folded in _READ_WITHOUT_A_MODEL.get(section, ()):
            yield value, Finding(section, name, "in_effect", by=(CORE,))
        elif (section, folded) == ("gres.conf", "flags"):
            for flag in split_list(value):
                effect: Effect = "in_effect" if flag.lower() in _GRES_FLAGS else "not_honoured"
                yield flag, Finding(section, name, effect, of_flags=True)
        elif (known and folded in FLAGS) or any(key.honours is not None for _, key in declared):
            for flag in split_list(value):
                yield flag, replace(self._flag(section, folded, name, flag), of_flags=True)
        elif readers:
            yield value, Finding(section, name, "in_effect", by=_owners(readers))
        elif known or declared:
            yield value, self._unread(section, folded, name, value, known)
        else:
            yield value, Finding(section, name, "unknown", self._hint(section, entry.key))

    def _flag(self, section: str, folded: str, name: str, flag: str) -> Finding:
        word = flag.partition("=")[0]
        if readers := _honouring(self._active.of(section, folded), word):
            # A plugin that takes every value is still not credited with a misspelt one.
            named = any(key.honours is not None for _, key in readers)
            if named or folded not in FLAGS or fold(word) in FLAGS[folded]:
                return Finding(section, name, "in_effect", by=_owners(readers))
        flags = FLAGS.get(folded)
        if flags and fold(word) not in flags:
            idle = _honouring(self._inactive.of(section, folded), word)
            if any(key.honours is not None for _, key in idle):
                return self._unread(section, folded, name, word, None)
            meant = nearest(word, (known.name for known in flags.values()))
            return Finding(section, name, "unknown", f"did you mean {meant}?" if meant else "")
        known = flags[fold(word)] if flags else CATALOGUE[section].get(folded)
        return self._unread(section, folded, name, flag, known)

    def _unread(
        self, section: str, folded: str, name: str, value: str, known: Known | None
    ) -> Finding:
        if known and (instead := self._instead(folded, value, known)):
            return Finding(section, name, "not_honoured", instead, live_only=True)
        if known and not known.scheduling:
            return Finding(section, name, "irrelevant")
        if known and known.is_idle(value):
            return Finding(section, name, "irrelevant", "does nothing at this value")
        if known and (cause := unread_under(folded, self._settings)):
            return Finding(section, name, "irrelevant", f"does nothing under {cause}, as in Slurm")
        others = _owners(_honouring(self._inactive.of(section, folded), value))
        note = f"needs the plugin {' or '.join(others)}" if others else ""
        if known:
            return Finding(section, name, "not_honoured", note)
        return Finding(section, name, "switched_off" if others else "unknown", note)

    def _instead(self, folded: str, value: str, known: Known) -> str | None:
        """What real jobs get in place of a key that an active plugin says it leaves out."""
        declared = self._active.not_honoured
        off = value.lower().rpartition("/")[2] in ("", "none", "no", "0") or known.is_idle(value)
        return declared.get(f"{folded}=*") or (None if off else declared.get(folded))

    def _names(self, section: str) -> list[str]:
        declared = self._active.names(section) + self._inactive.names(section)
        return declared + [known.name for known in CATALOGUE[section].values()]

    def _hint(self, section: str, key: str) -> str:
        if (section, key) not in self._hints:
            homes = [s for s in _WHERE if fold(key) in map(fold, self._names(s))]
            if homes:
                hint = "it belongs " + " or ".join(_WHERE[home] for home in homes)
            else:
                # Past a few hundred, the file is not a slurm.conf, and hints only take time.
                meant = nearest(key, self._names(section)) if len(self._hints) < 200 else None
                hint = f"did you mean {meant}?" if meant else ""
            self._hints[section, key] = hint
        return self._hints[section, key]


def _honouring(readers: list[tuple[str, Key]], value: str) -> list[tuple[str, Key]]:
    return [(o, key) for o, key in readers if key.honours is None or value.upper() in key.honours]


def _owners(readers: Iterable[tuple[str, Key]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(owner for owner, _ in readers))
