"""slurm.conf and its companions, written out again without comments or secrets."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from rota_beside.export.pseudonyms import RealNames
from rota_beside.export.secrets import may_be_secret
from rota_slurm.conf.catalogue import CATALOGUE
from rota_slurm.conf.lines import Entry, Line, Reader
from rota_slurm.conf.records import fold
from rota_slurm.text import read_text

COMPANIONS = ("gres.conf", "topology.conf", "topology.yaml")
_NAMES = {
    **dict.fromkeys(("allowaccounts", "denyaccounts"), "account"),
    **dict.fromkeys(("allowqos", "denyqos", "qos"), "qos"),
    **dict.fromkeys(("partitionname", "alternate", "suspendexcparts"), "partition"),
    "allowgroups": "group",
}
_SCHEDULING = {key for part in CATALOGUE.values() for key in part if part[key].scheduling}
_SAYS_NOTHING_OF_PEOPLE = re.compile(r"clustername|grestypes|\w*(type|plugin|flags)")
_APPLIED_ALREADY = ("jobsubmitplugins", "clifilterplugins")
"""Recorded jobs have met these rules, whose scripts may hold secrets."""


def copied(path: Path, names: RealNames) -> str:
    """With what it includes written in place."""
    if path.suffix == ".yaml":
        return yaml.safe_dump(yaml.safe_load(read_text(path)), sort_keys=False)
    lines = Reader(path.parent).read_file(path)
    main = path.name not in COMPANIONS
    return "".join(f"{text}\n" for line in lines for text in _written(line, names, main))


def _written(line: Line, names: RealNames, main: bool) -> Iterator[str]:
    kept = []
    for entry in line:
        value = _value(entry, names) if main else entry.value
        if value is not None:
            value = f'"{value}"' if not value or re.search(r"[\s#]", value) else value
            kept.append(f"{entry.key}{'+' * entry.appends}={value}")
        elif entry is line[0]:
            yield f"# {entry.key} is left out"
    if kept:
        yield " ".join(kept)


def _value(entry: Entry, names: RealNames) -> str | None:
    key, value = fold(entry.key), entry.value
    if key in _APPLIED_ALREADY:
        return None
    if key in _NAMES:
        return value if value.upper() == "DEFAULT" else names.of_list(_NAMES[key], value)
    if key in _SCHEDULING:
        return names.of("/path", value) if value.startswith("/") else value
    if may_be_secret(key, value):
        return None
    harmless = _SAYS_NOTHING_OF_PEOPLE.fullmatch(key) or re.fullmatch(r"[\d:-]+", value)
    return value if harmless or not names.hides else None
