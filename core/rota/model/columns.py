"""Pending jobs as columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rota.model.accounts import Accounts
from rota.model.arrays import Bools, Floats, Ints
from rota.model.job import Job
from rota.model.shape import Shape

OWN_COLUMNS = ("id", "sequence", "submit", "eligible", "nice", "deadline", "estimate")
COLUMNS = (
    *OWN_COLUMNS,
    *("time_limit", "time_min", "cpus", "nodes", "memory", "gpus"),
    *("association", "partition_index", "qos_index", "_names", "_shape"),
)
NOT_YET = 2**62
_TRES_COLUMNS = {"cpu": "cpus", "node": "nodes", "mem": "memory"}
_ASK = {"user": "of_user", "account": "in_account", "partition": "in_partition", "qos": "in_qos"}


class Names(NamedTuple):
    """What of a job is not a number."""

    user: str
    account: str | None
    partition: str
    qos: str


class NameCodes:
    """Numbers the `Names` of jobs in order of first sight, so that they can be a column."""

    def __init__(self, accounts: Accounts, partitions: Mapping[str, int]) -> None:
        self._accounts, self.partitions = accounts, partitions
        self._codes: dict[Names, int] = {}
        self._seen: list[Names] = []
        # A policy asks the same few questions for every new job, so the answers are kept.
        self._answers = lru_cache(256)(lambda field, wanted: bytearray())

    def regroup(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._answers.cache_clear()

    def code(self, names: Names) -> int:
        if names not in self._codes:
            self._codes[names] = len(self._seen)
            self._seen.append(names)
        return self._codes[names]

    def among(self, field: str, wanted: tuple[str, ...], codes: Ints) -> Bools:
        """Which of the codes have one of the wanted names in a field."""
        for name in wanted:
            if not isinstance(name, str):
                raise TypeError(f"{name!r} is not a name; give each {field} as a text of its own")
        answers = self._answers(field, wanted)
        if unanswered := self._seen[len(answers) :]:
            values = [getattr(names, field) for names in unanswered]
            matching = self._matching(field, wanted, set(values))
            answers.extend(value in matching for value in values)
        return np.frombuffer(answers, np.bool_).take(codes)

    def _matching(self, field: str, wanted: tuple[str, ...], values: set[str]) -> set[str]:
        if field != "account":
            return set(wanted)
        accounts, above = set(map(str.lower, wanted)), self._accounts.account_lineage
        return {value for value in values if accounts.intersection(map(str.lower, above(value)))}


class _Column:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._index = name, COLUMNS.index(name)

    def __get__(self, jobs: "Jobs", owner: type) -> Ints:
        # A slice shares the queue's memory, so it stays right and is made only once.
        column: Ints = jobs._table[self._index, jobs._span]
        vars(jobs)[self._name] = column
        return column


@dataclass(frozen=True, eq=False, repr=False)
class Jobs:
    """Read-only columns, with a row for each pending job in each partition that it names.

    Rows are in no particular order, and a view is good only during the call that it is given to.
    """

    _table: Ints
    _rows: Sequence[Job]
    _span: slice
    _name_codes: NameCodes

    id = _Column()
    sequence = _Column()
    """Counts submissions from 1, refused ones included."""
    submit = _Column()
    eligible = _Column()
    """Since when it has been free to run; far in the future if it is held or dependent."""
    time_limit = _Column()
    time_min = _Column()
    """The shortest limit that it accepts: `--time-min`, else its time limit."""
    estimate = _Column()
    """For how long it is expected to run, which without `rota_job_estimate` is its time limit."""
    nice = _Column()
    deadline = _Column()
    """Far in the future if it has none."""
    cpus = _Column()
    nodes = _Column()
    memory = _Column()
    gpus = _Column()
    association = _Column()
    """Its row in the account tree, or -1."""
    partition_index = _Column()
    """Its partition's position in `cluster.partitions`."""
    qos_index = _Column()
    """Its QOS's position in `accounts.qos`, or -1."""
    _names = _Column()
    _shape = _Column()

    def __len__(self) -> int:
        return len(self.id)

    def __iter__(self) -> Iterator[Job]:
        """Each row's job: the slow way, for what has no column."""
        return iter(self._rows[self._span])

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            instead = f'jobs.{_ASK[name]}("NAME")' if name in _ASK else "a loop over the jobs"
            raise AttributeError(f"jobs has no column {name}; use {instead}")

    def of_user(self, *names: str) -> Bools:
        return self._name_codes.among("user", names, self._names)

    def in_account(self, *names: str) -> Bools:
        """Jobs of these accounts, in any letter case, and of the accounts below them."""
        return self._name_codes.among("account", names, self._names)

    def in_partition(self, *names: str) -> Bools:
        places = self._name_codes.partitions
        if 0 < len(names) <= 2 and all(type(name) is str and name in places for name in names):
            # On a long queue, comparing takes a quarter of the time that looking up does.
            rows: Bools = self.partition_index == places[names[0]]
            return rows if len(names) == 1 else rows | (self.partition_index == places[names[1]])
        return self._name_codes.among("partition", names, self._names)

    def in_qos(self, *names: str) -> Bools:
        return self._name_codes.among("qos", names, self._names)

    def tres(self, name: str) -> Floats:
        """The amount asked for of a trackable resource, such as `gres/gpu:a100`.

        It is 0 for one that `AccountingStorageTRES` does not track.
        """
        if column := _TRES_COLUMNS.get(name):
            amounts: Floats = getattr(self, column).astype(np.float64)
            return amounts
        return self._of_shapes(lambda shape: shape.tres.get(name, 0), np.float64)

    def extra(self, name: str, default: float | str = 0) -> NDArray[Any]:
        """A plugin's option, or `default` where not given: floats, unless `default` is a text."""
        kind = object if isinstance(default, str) else np.float64
        return self._of_shapes(lambda shape: shape.extra.get(name, default), kind)

    def _of_shapes(self, read: Callable[[Shape], object], kind: type) -> NDArray[Any]:
        shapes = self._shape
        if len(shapes) < 64:
            return np.array([read(job.shape) for job in self], kind)
        # Ask one job of each shape.
        sample = np.full(shapes.max() + 1, -1)
        sample[shapes] = np.arange(self._span.start, self._span.stop)
        by_shape: NDArray[Any] = np.zeros(len(sample), kind)
        used = np.flatnonzero(sample >= 0)
        by_shape[used] = [read(self._rows[row].shape) for row in sample[used].tolist()]
        return by_shape[shapes]
