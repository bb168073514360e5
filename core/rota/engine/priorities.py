"""Priorities: asked of the plugins for new jobs, and for all at each periodic calculation.

A periodic calculation is deferred until its result is needed. It is then made as of the time at
which it was due, so the result is the same.

A priority is a whole number in Slurm's range. Points that are fractional, negative or too many
for that still order the queue, as each row's remainder.
"""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np

from rota.engine.queue import MAX_PRIORITY
from rota.engine.state import State
from rota.errors import PluginError, blame
from rota.model.arrays import Floats, Ints, as_floats
from rota.model.columns import Jobs
from rota.model.shares import ask
from rota.model.tree import Tree
from rota.model.verdicts import Wait

_FLOAT = np.dtype(np.float64)
_MIDDLE = float(2**31)
_Ranks = tuple[list[int], Floats | None]


class Priorities:
    def __init__(self, state: State) -> None:
        assembly = state.assembly
        self._state, self._queue = state, state.queue
        self._site_columns: dict[str, tuple[str, str]] = {}
        """The plugin and hook behind each column that is not the role's."""
        self._origin, self._period = assembly.site.origin, assembly.settings.priority_calc_period
        self._newest = self._origin
        """When a new job was last ranked."""
        self._clipped: set[int] = set()
        """The ids of the jobs whose points have been out of range."""
        self.bind()
        self.due = self._origin if self.periodic else 2**62
        """The time of the first calculation that has not been made."""
        self.failure: Wait | None = None
        """Set while the priorities are unknown, which keeps every job waiting."""

    def bind(self) -> None:
        state, assembly = self._state, self._state.assembly
        self._role, options = assembly.priority, assembly.priority.options
        self._site_factors = assembly.hooks["rota_priority_factor"]
        needed = assembly.fairshare and options.needs_fairshare
        self._tree = Tree(assembly.site.accounts) if needed else None
        self._factor_by_row = np.zeros(len(assembly.site.accounts.associations) + 1)
        """Fair share by association, and last 0 for jobs that have none."""
        self._shares_due = self._origin
        self.periodic = bool(self._site_factors) or not options.constant
        self._fifo_breaks_ties = options.fifo and bool(self._site_factors)
        """A point for each later submission would drown a site's score, so it only breaks ties."""
        self._truncates = options.fifo or options.truncates
        self._exact = bool(self._site_factors) or not self._truncates
        """Whether the queue goes by all of the points, and not as in Slurm."""
        quick = state.shortcuts and not self.periodic
        self._points = options.points if quick else None
        self.cannot_defer = self.periodic and (bool(self._site_factors) or not state.shortcuts)
        """Whether calculations read what cannot be had as of an earlier time, and so cannot be put
        off: a site factor's own state, or usage by resource."""

    def next_calculation(self) -> int:
        now = self._state.now
        return now + self._period - (now - self._origin) % self._period

    def rank_new(self) -> None:
        """Give a priority to each row that has none yet."""
        queue, now = self._queue, self._state.now
        if not (count := len(queue.rows) - queue.unranked):
            return
        try:
            priorities, remainders = self._new_ranks(count, now)
        except PluginError as error:
            self.failure = self._state.fail(error.plugin, error.hook, error)
            priorities, remainders = [1] * count, None
        if not queue.unranked and self.periodic:
            self.due = self.next_calculation()
        self._newest = now
        queue.rank_new(priorities, remainders, now)

    def refresh(self) -> None:
        """Bring every row's priority up to date."""
        self.rank_new()
        if self._state.now >= self.due or self.failure:
            self._calculate()

    def recalculate(self) -> None:
        """A new association changes its siblings' shares, so nobody keeps an older priority."""
        if self.periodic:
            self._calculate(at_once=True)
            self._newest = self._state.now

    def _calculate(self, at_once: bool = False) -> None:
        state, queue, following = self._state, self._queue, self.next_calculation()
        as_of = state.now if at_once or self.failure else following - self._period
        if self.periodic:
            self.due = following
        try:
            if queue.rows:
                jobs = queue.view()
                priorities, remainders = self._total(jobs, self._columns(jobs, as_of, as_of))
                queue.rerank(priorities, remainders, as_of, self._newest > as_of)
                if self.failure:  # The scheduler sees the queue again.
                    state.caches.note_change()
            self.failure = None
        except PluginError as error:
            self.failure = state.fail(error.plugin, error.hook, error)

    def factors(self) -> Mapping[str, Floats]:
        """The weighted columns behind the rows' priorities."""
        as_of = self.next_calculation() - self._period
        return self._columns(self._queue.view(), as_of, max(as_of, self._newest))

    def take_clipping_notice(self) -> str | None:
        if not (jobs := len(self._clipped)):
            return None
        self._clipped = set()
        order = "The queue still goes by the whole score" if self._exact else "Such jobs tie"
        return (
            f"The priority of {jobs:,} job{'s' * (jobs > 1)} was clipped to between 1 and "
            f"{MAX_PRIORITY}. {order}."
        )

    def _new_ranks(self, count: int, now: int) -> _Ranks:
        # In the usual cases plain numbers beat numpy several times over.
        queue = self._queue
        if self._points and not queue.has_overrides:
            plain = []
            try:
                for job in queue.rows[queue.unranked :]:
                    points = self._points(job) - job.spec.nice
                    if points and (points % 1 or not 1 < points <= MAX_PRIORITY):
                        break  # They may need clipping, or leave a remainder.
                    plain.append(int(points) or 1)
                else:
                    return plain, None
            except Exception as error:
                raise blame(self._role.name, "points", error) from error
        jobs = queue.view(queue.unranked)
        columns = self._columns(jobs, now, now)
        if count == 1 and not (self._exact or queue.has_overrides):
            total = 0.0
            for values in columns.values():
                total += values.item()
            if 0 <= (total := total - queue.rows[-1].spec.nice) <= MAX_PRIORITY:
                return [int(total) or 1], None
        priorities, remainders = self._total(jobs, columns)
        return priorities.tolist(), remainders

    def _total(self, jobs: Jobs, columns: Mapping[str, Floats]) -> tuple[Ints, Floats | None]:
        total = _sum(columns.values(), len(jobs))
        if self._queue.has_nice:
            total = total - jobs.nice
        if overridden := self._queue.has_overrides and self._queue.rows[-len(jobs) :]:
            added = np.array([row.spec.site_factor for row in overridden])
            fixed = np.array([row.spec.priority or 0 for row in overridden])
            total = np.where(fixed, fixed, total + added)
        # argmin and argmax find a NaN too, and cost far less than min and max on short arrays.
        if not (total[total.argmin()] >= 1 and total[total.argmax()] <= MAX_PRIORITY):
            if not np.isfinite(total).all():
                raise self._not_finite(columns, jobs)
            self._clipped.update(jobs.id[(total < 0) | (total >= MAX_PRIORITY + 1)].tolist())
            total = total.clip(1, MAX_PRIORITY)
        priorities = total.astype(np.int64)
        left = self._remainders(jobs, columns, priorities) if self._exact else None
        if overridden and left is not None:
            left = np.where(fixed, fixed == 1, left + added)
        return priorities, left

    def _remainders(self, jobs: Jobs, columns: Mapping[str, Floats], priorities: Ints) -> Floats:
        """What orders the rows of one priority."""
        arrays = list(columns.values())
        first_site = len(arrays) - len(self._site_factors)
        own = _sum(arrays[:first_site], len(jobs))
        if self._truncates:
            own = np.trunc(own)
        # The large whole numbers cancel first, or a small score would be rounded away.
        remainders: Floats = own - (jobs.nice + priorities * (priorities > 1))
        return reduce(np.add, arrays[first_site:], remainders)

    def _columns(self, jobs: Jobs, now: int, site_now: int) -> Mapping[str, Floats]:
        """The role's columns, and then the site's."""
        fairshare = None
        if self._tree is not None:
            if self._state.now >= self._shares_due:
                self._calculate_shares(self._tree)
            fairshare = self._factor_by_row[jobs.association]
        try:
            columns: Mapping[str, Any] = self._role.implementation.factors(jobs, fairshare, now)
        except Exception as error:
            raise blame(self._role.name, "factors", error) from error
        if type(columns) is not dict and not isinstance(columns, Mapping):
            raise PluginError(self._role.name, "factors", "it must return a dict of arrays by name")
        if self._fifo_breaks_ties:
            columns = {"order": np.full(len(jobs), _MIDDLE)}
        for plugin, hook, call in self._site_factors:
            name = plugin
            while name in columns:  # A policy in age.py must not hide the role's `age`.
                name += "_policy"
            self._site_columns[name] = plugin, hook
            try:
                columns = {**columns, name: call(jobs, site_now)}
            except Exception as error:
                raise blame(plugin, hook, error) from error
        shape = jobs.id.shape
        for name, values in columns.items():
            if (
                type(values) is not np.ndarray
                or values.dtype is not _FLOAT
                or values.shape != shape
            ):
                try:
                    columns = {**columns, name: as_floats(name, values, len(jobs))}
                except ValueError as error:
                    raise self._fault(name, str(error)) from None
        return columns

    def _calculate_shares(self, tree: Tree) -> None:
        state = self._state
        algorithm, usage = state.assembly.fairshare, state.assembly.usage
        assert algorithm is not None
        try:
            tree = tree.with_usage(usage.implementation.calculated(state.now), self._tres_seconds)
        except Exception as error:
            raise blame(usage.name, "calculated", error) from error
        self._factor_by_row[:-1] = ask(algorithm.name, algorithm.implementation, tree).factor
        self._shares_due = self.next_calculation()

    def _tres_seconds(self, row: int) -> Mapping[str, float]:
        self.cannot_defer = self.periodic
        return self._state.holdings.tres_seconds(row)

    def _fault(self, column: str, problem: str) -> PluginError:
        plugin, hook = self._site_columns.get(column, (self._role.name, "factors"))
        return PluginError(plugin, hook, problem)

    def _not_finite(self, columns: Mapping[str, Floats], jobs: Jobs) -> PluginError:
        name = max(columns, key=lambda name: np.nan_to_num(abs(columns[name]), nan=np.inf).max())
        row = np.isfinite(columns[name]).argmin()
        found = f"{name} is {columns[name][row]} for job {jobs.id[row]}"
        return self._fault(name, f"{found}; priorities must be finite numbers")


def _sum(columns: Collection[Floats], rows: int) -> Floats:
    return reduce(np.add, columns) if columns else np.zeros(rows)
