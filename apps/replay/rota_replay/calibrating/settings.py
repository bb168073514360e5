"""What the record suggests of the order, the usage, the delays and the size of the cluster."""

from collections.abc import Hashable, Iterator
from math import log

import numpy as np

from rota.api import UNLIMITED, compress_hostlist
from rota.notation import parse_time
from rota_replay.calibrating.record import Record
from rota_replay.calibration.model import Order, Setting, Usage
from rota_replay.calibration.order import likeness
from rota_slurm.conf import config_of

_WEEK = 7 * 86400
_TOGETHER = 60
"""Like jobs that are submitted within so many seconds differ only in their age."""
_LONGEST_DELAY = 900
_USUAL_DELAY = 3
"""A replay already waits about this long for a scheduling pass."""
_ENOUGH = 20
_MOST_USAGES = 20
_NOT_COPIED = ("nodename", "nodeaddr", "nodehostname", "bcastaddr", "port", "state", "reason")


def recorded_orders(record: Record) -> list[Order]:
    """A job with none like it keeps its recorded age, so ageing again may count that twice."""
    if len(np.unique(record.priority[record.priority > 0])) < 2:
        return []
    longest = parse_time(record.site.config.written("PriorityMaxAge") or "7-0") or _WEEK
    weight = min(round(_points_a_second(record, longest) * longest), 2**31 - 1)
    weight, why = int(float(f"{weight:.2g}")), "AgeWeight is fitted to jobs submitted together"
    return [Order(weight, ages, why=why) for ages in (True, False) if ages or weight]


def _points_a_second(record: Record, longest: int) -> float:
    """Some versions of Slurm record most jobs' priorities on submission, so zeros do not count."""
    firsts: dict[Hashable, int] = {}
    slopes = []
    waits = (record.start - record.ready).clip(0, longest).tolist()
    for row, job in enumerate(record.jobs):
        if not record.priority[row]:
            continue
        first = firsts.setdefault(key := likeness(job), row)
        if job.at - record.jobs[first].at > _TOGETHER:
            firsts[key] = row
        elif (longer := waits[row] - waits[first]) > record.step:
            slopes.append((record.priority[row] - record.priority[first]) / longer)
    rising = [slope for slope in slopes if slope > 0]
    return float(np.median(rising)) if len(rising) >= _ENOUGH else 0


def release_delay(record: Record) -> Setting | None:
    """The time after an end at which waiting jobs most often started."""
    starts = np.unique(record.start[record.start - record.ready > record.step])
    starts, ends = starts[:: len(starts) // 2000 + 1], np.unique(record.end)
    firsts, beyonds = ends.searchsorted(starts - _LONGEST_DELAY), ends.searchsorted(starts, "right")
    votes = np.zeros(_LONGEST_DELAY + 1)
    for start, first, beyond in zip(starts, firsts, beyonds, strict=True):
        votes[start - ends[first:beyond]] += 1 / max(beyond - first, 1)
    # Chance spreads its votes evenly, and a scheduler's passes blur the real ones.
    excess = (votes - np.median(votes)).clip(0)
    peak = int(np.convolve(excess, np.ones(5), "same").argmax())
    near = np.arange(max(peak - 5, 0), min(peak + 6, len(votes)))
    if len(starts) < _ENOUGH or excess[near].sum() < 0.1 * excess.sum() or not excess.any():
        return None
    lag = float(np.average(near, weights=excess[near]))
    if lag <= _USUAL_DELAY:
        return None
    why = f"waiting jobs most often started {lag:.0f} s after an end"
    return Setting(f"ReleaseDelay={round(lag - 0.5)}", why=why)


def backfill_window(record: Record) -> Setting | None:
    """Sites raise it to their longest time limit, as Slurm's manual advises."""
    config, limits = record.site.config, record.limit[record.limit < UNLIMITED]
    if config.choice("SchedulerType") != "sched/backfill" or config.place("bf_window"):
        return None
    if (minutes := -(-int(limits.max(initial=0)) // 60)) <= 1440:
        return None
    why = "slurm.conf sets none, and this is the longest time limit"
    return Setting(f"SchedulerParameters.bf_window={minutes}", why=why)


def extra_nodes(record: Record) -> Iterator[Setting]:
    """Copies of a pool's first node, where more CPUs were in use than slurm.conf has."""
    config, table = config_of(record.site), record.cluster.nodes
    for number, pool in enumerate(() if record.runs_by_node else record.pools, 1):
        if any(record.cluster.partitions[name].share > 1 for name in pool.partitions):
            continue
        # A lone peak may be an overlap of rounded times, or a job that was suspended.
        used = record.level(pool.jobs, record.cpus)
        lasting = np.sort(used.values[used.times.searchsorted(record.edges, "right") - 1])
        most, model = lasting[-1 - len(lasting) // 200], table[pool.nodes[0]]
        if (more := int(-((table.cpus[list(pool.nodes)].sum() - most) // model.cpus))) <= 0:
            continue
        why = f"{most:,.0f} CPUs were in use at once"
        if len(pool.nodes) == 1:
            yield Setting(f"Node.{model.name}.CPUs={most:.0f}", why=why)
            continue
        names = compress_hostlist([f"found{number}-{n}" for n in range(1, more + 1)])
        line = config.document.nodes[model.name].items()
        pairs = (f'{entry.key}="{entry.value}"' for key, entry in line if key not in _NOT_COPIED)
        yield Setting(f"NodeName={names} {' '.join(pairs)}", why=why)
        for name in pool.partitions:
            if pool.nodes[0] in record.cluster.partitions[name].nodes:
                yield Setting(f"PartitionName={name} Nodes+={names}")


def usages(record: Record) -> Iterator[list[Usage]]:
    """Guesses at what had been used before: as much as later, or the more the lower the rank."""
    owners, codes = np.unique(np.c_[record.account, record.user], axis=0, return_inverse=True)
    codes, span = codes.ravel(), max(int(record.end.max()) - record.first, 1)
    known = {(each.account, each.user) for each in record.site.accounts.associations}
    half_life = parse_time(record.site.config.written("PriorityDecayHalfLife") or "7-0") or span
    work = np.bincount(codes, record.cpus * (record.end - record.start.clip(record.first)).clip(0))
    steady = work / span * half_life / log(2)
    heaviest = [c for c in np.argsort(-work, kind="stable") if tuple(owners[c]) in known]
    if len(heaviest := heaviest[:_MOST_USAGES]) < 2:
        return

    def lines(amounts: dict[int, float], why: str) -> list[Usage]:
        rounded = {code: int(float(f"{amount:.2g}")) for code, amount in amounts.items()}
        names = owners.tolist()
        return [Usage(names[c][0], names[c][1], n, why=why) for c, n in rounded.items() if n]

    yield lines({code: steady[code] for code in heaviest}, "as busy before as during the history")
    # Those who had used the most wait the longest, until that has decayed.
    early = record.submit <= record.first + min(half_life, (record.last - record.first) // 2)
    waited = np.bincount(codes[early], (record.start - record.ready)[early], len(owners))
    means = waited / np.bincount(codes[early], minlength=len(owners)).clip(1)
    if (total := means[heaviest].sum()) > 0:
        amounts = {code: steady.sum() * means[code] / total for code in heaviest}
        yield lines(amounts, "in proportion to the first jobs' waits")
