"""Generic resources: `Gres=` on a node's line, and what gres.conf adds to it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rota.errors import InputError
from rota.notation import HostBudget, parse_count, quoted, split_list
from rota.runtime import MOST_GPUS, PARTS, count_gres
from rota_slurm.conf.lines import Entry, Line
from rota_slurm.conf.records import fold, hosts_of

_SOCKETS = re.compile(r"\([^()]*\)")
_COUNT = re.compile(r"\d+[KMGTP]?", re.ASCII | re.IGNORECASE)
_NO_CONSUME = "no_consume"
_IMPLIED_FLAG = {"rsmi": "amd_gpu_env", "oneapi": "intel_gpu_env"}

Counts = dict[str, int]


def parse_gres(text: str) -> tuple[Counts, Counts]:
    """What `name[:type][:no_consume][:count],...` offers: to be used up, and not."""
    consumed: Counts = {}
    unconsumed: Counts = {}
    for item in split_list(_SOCKETS.sub("", text)):
        words = item.split(":")
        count = parse_count(words.pop()) if words[1:] and _COUNT.fullmatch(words[-1]) else 1
        names = [word for word in words if word.lower() != _NO_CONSUME]
        if not 1 <= len(names) <= 2 or not all(names) or "=" in item or names[-1][0] == "-":
            raise ValueError(f"{quoted(item)} is not name[:type][:no_consume]:count")
        counts = consumed if names == words else unconsumed
        if count:
            counts[":".join(names)] = counts.get(":".join(names), 0) + count
    return consumed, unconsumed


class Device(NamedTuple):
    """One line of gres.conf."""

    name: str
    """`gpu`, or `gpu:a100`."""
    amount: int | None
    """None if the line gives neither a count nor files."""
    place: str
    everywhere: bool
    """The line names no node, so it may be about nodes that have no such resource."""
    files: tuple[str, ...] = ()
    cores: str = ""


class GresConf:
    def __init__(self, lines: Iterable[Line]) -> None:
        # Both are by node, and under "" for the lines that name none.
        self._devices: dict[str, list[Device]] = {}
        self._gpu_flags: dict[str, set[str]] = {}
        budget = HostBudget()
        for line in lines:
            record = {fold(entry.key): entry for entry in line if entry.value}
            if "name" not in record and "autodetect" not in record:
                raise InputError(line[0].place, "the line names no resource", "Add Name=")
            device, flags = _device(record) if "name" in record else None, _gpu_flags(record)
            for node in hosts_of(record["nodename"], budget) if "nodename" in record else [""]:
                if device:
                    self._devices.setdefault(node, []).append(device)
                if flags:
                    self._gpu_flags.setdefault(node, set()).update(flags)

    def devices(self, node: str) -> tuple[Device, ...]:
        return (*self._devices.get("", ()), *self._devices.get(node, ()))

    def gpu_flags(self, node: str) -> set[str]:
        """`Flags=` and `AutoDetect=`, which implies its vendor's `_env` flag if none is given."""
        flags = {*self._gpu_flags.get("", ()), *self._gpu_flags.get(node, ())}
        if not any(flag.endswith("_env") for flag in flags):
            flags |= {_IMPLIED_FLAG[flag] for flag in flags & _IMPLIED_FLAG.keys()}
        return flags


def refine(declared: Counts, devices: Iterable[Device]) -> tuple[Counts, list[str]]:
    """Add the types that only gres.conf gives. Also returns where the two files disagree."""
    found: Counts = {}
    last: dict[str, Device] = {}
    for device in devices:
        if device.amount is not None:
            found[device.name] = found.get(device.name, 0) + device.amount
            last[device.name.partition(":")[0]] = device
    refined, disputes = dict(declared), []

    def dispute(name: str, place: str) -> None:
        disputes.append(
            f"{place}: gres.conf has {count_gres(found, name)} of {quoted(name)} and slurm.conf, "
            f"which counts, has {count_gres(declared, name)}"
        )

    for family, device in last.items():
        here, there = count_gres(declared, family), count_gres(found, family)
        kinds = {name: n for name, n in found.items() if name.partition(":")[0] == family}
        if here != there:
            if here or not device.everywhere:
                dispute(family, device.place)
        elif declared.get(family) == here:
            del refined[family]
            refined |= kinds
        elif family not in declared:
            for name in (n for n in kinds if n != family and declared.get(n) != kinds[n]):
                dispute(name, device.place)
    return refined, disputes


def files_of_gpus(gres: Counts, devices: Sequence[Device]) -> list[str]:
    """Each GPU's device file, in the order of `Gres=`. Empty unless gres.conf has them all."""
    files: list[str] = []
    for name, count in gres.items():
        if name.partition(":")[0] == "gpu":
            own = [
                f for d in devices if name in (d.name, d.name.partition(":")[0]) for f in d.files
            ]
            if len(own) != count:
                return []
            files += own
    return files


def cores_by_file(devices: Sequence[Device]) -> dict[str, list[int]]:
    """The cores near each device file, where `Cores=` lists them."""
    found: dict[str, list[int]] = {}
    for device in devices:
        spans = re.findall(r"\b([0-9]{1,4})(?:-([0-9]{1,4}))?\b", device.cores)
        cores = {core for a, b in spans for core in range(int(a), int(b or a) + 1)}
        found |= dict.fromkeys(device.files if cores else (), sorted(cores))
    return found


def shards_of_gpus(gres: Counts, devices: Sequence[Device]) -> tuple[int, ...]:
    """Each GPU's shards, where gres.conf gives them with their files."""
    shards: Counts = {}
    for device in devices:
        if device.name.partition(":")[0] in PARTS:
            for file in device.files:
                shards[file] = (device.amount or 0) // len(device.files)
    if not shards or (count := count_gres(gres, "gpu")) > MOST_GPUS:
        return ()
    files = files_of_gpus(gres, devices) or [f"/dev/nvidia{number}" for number in range(count)]
    return tuple(shards.get(file, 0) for file in files)


def _gpu_flags(record: Mapping[str, Entry]) -> set[str]:
    values = {key: entry.value.lower() for key, entry in record.items()}
    if values.get("name", "gpu") != "gpu":
        return set()
    return {*values.get("flags", "").split(","), values.get("autodetect", "")} - {""}


def _device(record: Mapping[str, Entry]) -> Device:
    name = ":".join(record[key].value for key in ("name", "type") if key in record)
    place = record["name"].place
    files = tuple(hosts_of(record["file"])) if "file" in record else ()
    cores = record["cores"].value if "cores" in record else ""
    amount = 1 if "multiplefiles" in record else None
    if "count" in record:
        try:
            amount = parse_count(record["count"].value)
        except ValueError as error:
            raise InputError(place, f"Count: {error}") from None
    elif files:
        amount = len(files)
    return Device(name, amount, place, "nodename" not in record, files, cores)
