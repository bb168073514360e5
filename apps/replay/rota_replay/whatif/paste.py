"""What the overrides change in a configuration, as the lines to put in slurm.conf."""

from collections.abc import Iterable, Iterator

from rota.notation import compress_hostlist, quoted
from rota_replay.whatif.associations import KINDS
from rota_replay.whatif.scenario import Scenario
from rota_slurm.conf import Config
from rota_slurm.conf.catalogue import CATALOGUE
from rota_slurm.conf.document import Document
from rota_slurm.conf.lines import Entry
from rota_slurm.conf.records import Record

_OFF = ("no", "n", "false", "off")
_Lines = Iterator[tuple[bool, str]]
"""Each with whether Slurm knows its keys."""


def lines_to_adopt(scenario: Scenario, config: Config) -> list[str]:
    """`config` is the scenario's. What is not for slurm.conf is in comments."""
    edits = [edit for edit in scenario.edits if edit.kind in KINDS]
    done = {*(quoted(word) for _, word in scenario.settings), *(edit.place for edit in edits)}
    return [
        *conf_lines(config, [word for word in scenario.changes if quoted(word) not in done]),
        *(f"# sacctmgr modify {e.kind} {e.name} set {e.key}={e.value}" for e in edits),
    ]


def conf_lines(config: Config, others: Iterable[str] = ()) -> list[str]:
    """`others` are the changes that are no settings."""
    before, after = config.as_written, config.document
    lines = [*_settings(before, after), *_partitions(before, after), *_nodes(before, after)]
    slurm = [line for known, line in lines if known]
    own = [line for known, line in lines if not known]
    return [
        *(["# slurm.conf", *slurm] if slurm else []),
        *(["# rota.conf, since Slurm does not know these", *own] if own else []),
        *(f"# not a setting: {word}" for word in others),
    ]


def _changed(old: Record, new: Record) -> dict[str, Entry | None]:
    """By key, with None for one that is gone."""
    return {
        key: new.get(key)
        for key in old | new
        if key not in old or key not in new or old[key].value != new[key].value
    }


def _settings(before: Document, after: Document) -> _Lines:
    old, options = before.settings, after.options
    for key, entry in _changed(old, after.settings).items():
        if key != "schedulerparameters":
            yield key in CATALOGUE["global"], _pair(entry) if entry else f"# remove {old[key].key}"
    if _changed(before.options, options):
        # Slurm reads this line only whole, and takes `bf_continue=no` to switch the option on.
        words = [e.key if e.value == "yes" else _pair(e) for e in options.values() if not _off(e)]
        yield (
            True,
            f"SchedulerParameters={','.join(words)}" if words else "# remove SchedulerParameters",
        )


def _off(option: Entry) -> bool:
    return option.value.lower() in _OFF


def _partitions(before: Document, after: Document) -> _Lines:
    """Slurm reads a partition's line only whole, and rota.conf changes only the keys it has."""
    known = CATALOGUE["partition"]
    for name, record in after.partitions.items():
        changed = _changed(before.partitions.get(name, {}), record)
        head = f"PartitionName={name}"
        if changed.keys() & known.keys():
            entries = (e for key, e in record.items() if key in known and key != "partitionname")
            yield True, " ".join([head, *map(_pair, entries)])
        if own := [
            _pair(e) if e else f'{key}=""' for key, e in changed.items() if key not in known
        ]:
            yield False, " ".join([head, *own])


def _nodes(before: Document, after: Document) -> _Lines:
    names: dict[tuple[bool, bool, str], list[str]] = {}
    for name, record in after.nodes.items():
        old = before.nodes.get(name, {})
        changed = _changed(old, record)
        changed.pop("nodename", None)
        for known in (True, False):
            pairs = [
                _pair(entry) if entry else f'{old[key].key}=""'
                for key, entry in changed.items()
                if (key in CATALOGUE["node"]) == known
            ]
            if pairs or (known and not old):
                names.setdefault((known, bool(old), " ".join(pairs)), []).append(name)
    for (known, declared, text), group in names.items():
        hosts = compress_hostlist(group)
        if known and declared:
            yield True, f"# on the NodeName line of {hosts}: {text}"
        else:
            yield known, f"NodeName={hosts} {text}".rstrip()


def _pair(entry: Entry) -> str:
    return f'{entry.key}="{entry.value}"' if " " in entry.value else f"{entry.key}={entry.value}"
