"""Which device files a job on a real node must not open."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from rota_node.cards import Card
from rota_node.gpus import match
from rota_node.messages import NodeGpus

_MEMORY_DEVICES = 1
"""The major number of /dev/null and its kin. Every job needs them, whatever stands in for a GPU."""
_NO_GPUS_IN = frozenset(("/dev/shm", "/dev/pts", "/dev/mqueue", "/dev/hugepages"))


class Split(NamedTuple):
    """A node's GPU files that exist, by their real paths, as one job sees them."""

    own: Mapping[str, os.stat_result]
    others: Mapping[str, os.stat_result]

    def numbers(self) -> dict[str, int]:
        """The device numbers of others' files, where those stand for nothing else."""
        own = {found.st_rdev for found in self.own.values()}
        return {
            path: found.st_rdev
            for path, found in self.others.items()
            if stat.S_ISCHR(found.st_mode)
            and os.major(found.st_rdev) != _MEMORY_DEVICES
            and found.st_rdev not in own
        }

    def paths(self) -> list[str]:
        """Others' files, and all in /dev that are the same devices."""
        return sorted({*self.others, *_named_in("/dev", set(self.numbers().values()))})


def files_by_gpu(node: NodeGpus, cards: Sequence[Card]) -> dict[int, list[str]]:
    """What gres.conf names for each, and the file of its card. They need not exist."""
    matched, files = match(node, cards), {}
    for gpu in node["gpus"]:
        card = matched.get(gpu["number"])
        named = gpu.get("path", ""), card.path if card else ""
        files[gpu["number"]] = list(dict.fromkeys(filter(None, named)))
    return files


def existing(paths: Collection[str]) -> dict[str, os.stat_result]:
    found = {}
    for path in map(os.path.realpath, filter(None, paths)):
        with contextlib.suppress(OSError):
            if path != os.devnull and not stat.S_ISDIR((status := os.stat(path)).st_mode):
                found[path] = status
    return found


def split(node: NodeGpus, cards: Sequence[Card], given: Collection[int]) -> Split:
    """A card that slurm.conf leaves out is nobody's."""
    files = files_by_gpu(node, cards)
    own = existing([path for number in given for path in files.get(number, ())])
    every = {path for paths in files.values() for path in paths} | {card.path for card in cards}
    return Split(own, {path: found for path, found in existing(every).items() if path not in own})


def _named_in(folder: str, numbers: Collection[int]) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries if numbers else ():
            if entry.is_dir(follow_symlinks=False):
                if entry.path not in _NO_GPUS_IN:
                    yield from _named_in(entry.path, numbers)
            elif not entry.is_symlink():
                with contextlib.suppress(FileNotFoundError):
                    if stat.S_ISCHR(entry.stat().st_mode) and entry.stat().st_rdev in numbers:
                        yield entry.path
