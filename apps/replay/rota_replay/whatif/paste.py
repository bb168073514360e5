"""A scenario's changes as the lines to put in slurm.conf."""

from collections.abc import Iterable

from rota.formats.conf import Config
from rota.formats.conf.catalogue import CATALOGUE
from rota.formats.conf.document import fold
from rota.formats.conf.lines import Entry
from rota_replay.whatif.scenario import Scenario


def conf_lines(scenario: Scenario, config: Config) -> list[str]:
    """`config` is the scenario's own. Slurm reads some lines only whole, so those are given whole.

    The baseline's `--set` are among the changes, since the result was found with them.
    """
    document = config.document
    slurm: list[str] = []
    own: list[str] = []
    for word in scenario.files.overrides:
        key, _, value = word.partition("=")
        kind, _, rest = key.strip("+ ").partition(".")
        names, _, member_key = rest.rpartition(".")
        if fold(kind) == "schedulerparameters":
            options = [e.key if e.value == "yes" else _pair(e) for e in document.options.values()]
            slurm.append(f"SchedulerParameters={','.join(options)}")
        elif fold(kind) in ("partition", "partitionname") and names:
            known = fold(member_key) in CATALOGUE["partition"]
            for name, record in document.partitions.items():
                if (entry := record.get(fold(member_key))) and entry.place.startswith("--set"):
                    if known:
                        slurm.append(_line(record.values(), "partition"))
                    else:
                        own.append(f"PartitionName={name} {_pair(entry)}")
        elif fold(kind) in ("node", "nodename") and names:
            slurm.append(f"# on the NodeName line of {names}: {member_key}={value}")
        else:
            entry = document.settings.get(fold(kind))
            line = _pair(entry) if entry else word if value else f"# remove {key}"
            (slurm if fold(kind) in CATALOGUE["global"] else own).append(line)
    others = [word for word in scenario.changes if word not in scenario.settings]
    return [
        *(["# slurm.conf", *dict.fromkeys(slurm)] if slurm else []),
        *(["# rota.conf, since Slurm does not know these", *dict.fromkeys(own)] if own else []),
        *(f"# not a setting: {word}" for word in others),
    ]


def _pair(entry: Entry) -> str:
    return f'{entry.key}="{entry.value}"' if " " in entry.value else f"{entry.key}={entry.value}"


def _line(entries: Iterable[Entry], section: str) -> str:
    known = [e for e in entries if fold(e.key) in (*CATALOGUE[section], "partitionname")]
    return " ".join(map(_pair, sorted(known, key=lambda e: fold(e.key) != "partitionname")))
