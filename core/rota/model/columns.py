"""Pending jobs as columns."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from rota.model.accounts import Accounts
from rota.model.arrays import Bools, Floats, Ints
from rota.model.job import Job

COLUMNS = (
    *("id", "sequence", "submit", "eligible", "nice", "deadline"),
    *("time_limit", "time_min", "cpus", "nodes", "memory", "gpus"),
    *("association", "partition", "qos", "user", "account", "shape", "kind"),
)
NOT_YET = 2**62


class Codes:
    """Numbers the values of a column that are not numbers, in order of first sight."""

    def __init__(self, known: Sequence[Hashable] = ()) -> None:
        self.of = {value: code for code, value in enumerate(known)}

    def add(self, value: Hashable) -> int:
        return self.of.setdefault(value, len(self.of))


class _Column:
    def __set_name__(self, owner: type, name: str) -> None:
        self._index = COLUMNS.index(name)

    def __get__(self, jobs: "Jobs", owner: type) -> Ints:
        return jobs._columns[self._index][jobs._span]


class Jobs:
    """Read-only columns, with a row for each pending job in each partition that it names.

    Rows are in no particular order, and a view is good only during the call that it is given to.
    """

    __slots__ = ("_accounts", "_codes", "_columns", "_rows", "_span")

    id = _Column()
    sequence = _Column()
    """Counts submissions from 1, refused ones included."""
    submit = _Column()
    eligible = _Column()
    """Since when it has been free to run; far in the future if it is held or dependent."""
    time_limit = _Column()
    time_min = _Column()
    """The shortest limit that it accepts: `--time-min`, else its time limit."""
    nice = _Column()
    deadline = _Column()
    """Far in the future if it has none."""
    cpus = _Column()
    nodes = _Column()
    memory = _Column()
    gpus = _Column()
    association = _Column()
    """Its row in the account tree, or -1."""
    partition = _Column()
    """Its partition's position in `cluster.partitions`."""
    qos = _Column()
    """Its QOS's position in `accounts.qos`, or -1."""
    kind = _Column()
    user = _Column()
    """A number that is equal for jobs of one user."""
    account = _Column()
    """A number that is equal for jobs of one account."""
    shape = _Column()
    """A number that is equal for jobs that share a shape."""

    def __init__(
        self,
        columns: Sequence[Ints],
        rows: Sequence[Job],
        span: slice,
        codes: dict[str, Codes],
        accounts: Accounts,
    ) -> None:
        self._columns, self._rows, self._span = columns, rows, span
        self._codes, self._accounts = codes, accounts

    def __len__(self) -> int:
        size: int = self._span.stop - self._span.start
        return size

    def __iter__(self) -> Iterator[Job]:
        """Each row's job: the slow way, for what has no column."""
        return iter(self._rows[self._span])

    def _among(self, column: str, test: Callable[[str], bool]) -> Bools:
        wanted = [isinstance(name, str) and test(name) for name in self._codes[column].of]
        matches: Bools = np.array([*wanted, False])[getattr(self, column)]
        return matches

    def of_user(self, *names: str) -> Bools:
        return self._among("user", names.__contains__)

    def in_account(self, *names: str) -> Bools:
        """Jobs of these accounts and of the accounts below them."""
        above = self._accounts.accounts_above
        return self._among("account", lambda account: not set(names).isdisjoint(above(account)))

    def in_partition(self, *names: str) -> Bools:
        return self._among("partition", names.__contains__)

    def in_qos(self, *names: str) -> Bools:
        return self._among("qos", names.__contains__)

    def tres(self, name: str) -> Floats:
        """The amount asked for of a trackable resource, such as `gres/gpu:a100`."""
        column = {"cpu": "cpus", "node": "nodes", "mem": "memory"}.get(name)
        if column:
            amounts: Floats = getattr(self, column).astype(np.float64)
            return amounts
        shapes = self.shape
        sample = np.full(shapes.max(initial=0) + 1, -1)
        sample[shapes] = np.arange(self._span.start, self._span.stop)
        by_shape = np.zeros(len(sample))
        used = np.flatnonzero(sample >= 0)
        by_shape[used] = [self._rows[row].shape.tres.get(name, 0) for row in sample[used].tolist()]
        return by_shape[shapes]
