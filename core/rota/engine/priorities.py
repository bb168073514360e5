"""Priorities: asked of the plugins for new jobs, and for all at each periodic calculation.

A calculation that nobody looks at is never made. When one is needed late it is made as of its
own time, so the result is the same.
"""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from rota.engine.queue import MAX_PRIORITY
from rota.engine.state import State
from rota.errors import PluginError, blame
from rota.model.arrays import Floats, Ints
from rota.model.columns import Jobs
from rota.model.job import Job
from rota.model.tree import Shares, Tree
from rota.model.verdicts import Wait

_Column = tuple[str, str, str, Any]  # plugin, hook, name, values
_NUMBERS = (np.dtype(np.float64), np.dtype(np.int64))


class Priorities:
    def __init__(self, state: State) -> None:
        assembly = state.assembly
        self._state, self._queue = state, state.queue
        self._role = assembly.priority
        self._site_factors = assembly.hooks["rota_priority_factor"]
        self._origin, self._period = assembly.site.origin, assembly.settings.priority_calc_period
        needed = assembly.fairshare and getattr(self._role.player, "needs_fairshare", True)
        self._tree = Tree(assembly.site.accounts) if needed else None
        self._factor_by_row = np.zeros(len(assembly.site.accounts.associations) + 1)
        self._factor: Floats | None = None
        """The last factors, if read-only: an algorithm may give the same array again."""
        self._shares_due = self._origin
        self._newest = self._origin
        self.periodic = bool(self._site_factors) or not getattr(
            self._role.player, "constant", False
        )
        quick = state.shortcuts and not self.periodic
        self._points = getattr(self._role.player, "points", None) if quick else None
        self.on_time = self.periodic and (bool(self._site_factors) or not state.shortcuts)
        """Site factors may keep state of their own, so their calculations cannot be put off."""
        self.due = self._origin if self.periodic else 2**62
        """The time of the first calculation that has not been made."""
        self.failure: Wait | None = None
        """Set while the priorities are unknown, which keeps every job waiting."""

    def last_calculation(self) -> int:
        now = self._state.now
        return now - (now - self._origin) % self._period

    def next_calculation(self) -> int:
        return self.last_calculation() + self._period

    def rank_new(self) -> None:
        queue, now = self._queue, self._state.now
        count = len(queue.rows) - queue.unranked
        try:
            if self._points:
                priorities = list(map(self._from_points, queue.rows[queue.unranked :]))
            elif count == 1:
                priorities = [self._single(now)]
            else:
                priorities = self._total(queue.view(queue.unranked), now).tolist()
        except PluginError as error:
            self.failure = self._state.fail(error.plugin, error.hook, error)
            priorities = [1] * count
        if not queue.unranked and self.periodic:
            self.due = self.next_calculation()
        self._newest = now
        queue.rank_new(priorities, now)

    def refresh(self) -> None:
        """Bring every row's priority up to date."""
        state, queue = self._state, self._queue
        if queue.unranked < len(queue.rows):
            self.rank_new()
        if state.now >= self.due or self.failure:
            self._calculate()

    def _calculate(self) -> None:
        state, queue, last = self._state, self._queue, self.last_calculation()
        as_of = state.now if self.failure else last
        if self.periodic:
            self.due = last + self._period
        try:
            if queue.rows:
                priorities = self._total(queue.view(), as_of)
                if queue.rerank(priorities, as_of, self._newest > as_of) or self.failure:
                    state.version += 1
            self.failure = None
        except PluginError as error:
            self.failure = state.fail(error.plugin, error.hook, error)

    def factors(self) -> dict[str, Floats]:
        """The weighted columns behind the rows' priorities."""
        jobs = self._queue.view()
        as_of = self.last_calculation()
        columns = self._columns(jobs, as_of, max(as_of, self._newest))
        return {column[2]: _checked(column, len(jobs)).astype(np.float64) for column in columns}

    def _from_points(self, job: Job) -> int:
        assert self._points is not None
        try:
            return _bounded(int(self._points(job) - job.spec.nice))
        except Exception as error:
            raise blame(self._role.name, "points", error) from error

    def _single(self, now: int) -> int:
        # The usual case, in which plain floats beat numpy several times over.
        job = self._queue.rows[-1]
        jobs = self._queue.view(job.row)
        total, columns = 0.0, self._columns(jobs, now, now)
        for column in columns:
            total += _checked(column, 1).item()
        if not isfinite(total):
            raise _not_finite(columns, jobs)
        return _bounded(int(total - job.spec.nice))

    def _total(self, jobs: Jobs, now: int) -> Ints:
        size = len(jobs)
        total, columns = np.zeros(size), self._columns(jobs, now, now)
        for column in columns:
            total += _checked(column, size)
        if self._queue.has_nice:
            total -= jobs.nice
        # argmin and argmax find a NaN too, and cost far less than min and max on short arrays.
        if not (total[total.argmin()] >= 1 and total[total.argmax()] <= MAX_PRIORITY):
            if not np.isfinite(total).all():
                raise _not_finite(columns, jobs)
            total = total.clip(1, MAX_PRIORITY)
        return total.astype(np.int64)

    def _columns(self, jobs: Jobs, now: int, site_now: int) -> list[_Column]:
        fairshare = None if self._tree is None else self._fairshare()[jobs.association]
        role = self._role.name
        try:
            named = self._role.player.factors(jobs, fairshare, now)
        except Exception as error:
            raise blame(role, "factors", error) from error
        if type(named) is not dict and not isinstance(named, Mapping):
            raise PluginError(role, "factors", "it must return a dict of arrays by name")
        columns: list[_Column] = []
        for name, values in named.items():
            columns.append((role, "factors", name, values))
        for plugin, hook, call in self._site_factors:
            try:
                columns.append((plugin, hook, plugin, call(jobs, site_now)))
            except Exception as error:
                raise blame(plugin, hook, error) from error
        return columns

    def _fairshare(self) -> Floats:
        """Factors by association, and a last one of 0 for jobs that have none."""
        if self._state.now >= self._shares_due:
            algorithm, usage = self._state.assembly.fairshare, self._state.assembly.usage
            assert algorithm is not None and self._tree is not None
            try:
                own = usage.player.calculated(self._state.now)
                tree = self._tree.with_usage(own, self._state.holdings.tres_seconds)
            except Exception as error:
                raise blame(usage.name, "calculated", error) from error
            factor = shares_of(algorithm.name, algorithm.player, tree, self._factor).factor
            if factor is not self._factor:
                self._factor_by_row[:-1] = factor
                frozen = isinstance(factor, np.ndarray) and not factor.flags.writeable
                self._factor = factor if frozen else None
            self._shares_due = self.next_calculation()
        return self._factor_by_row


def _bounded(priority: int) -> int:
    return priority if 1 <= priority <= MAX_PRIORITY else min(max(priority, 1), MAX_PRIORITY)


def shares_of(name: str, algorithm: Any, tree: Tree, checked: Floats | None = None) -> Shares:
    """Call a fair-share algorithm, and check what it gives."""
    hook = "its fair-share algorithm"
    try:
        shares = algorithm(tree)
    except Exception as error:
        raise blame(name, hook, error) from error
    if not isinstance(shares, Shares):
        raise PluginError(name, hook, f"it must return Shares, not {type(shares).__name__}")
    if checked is not None and shares.factor is checked:
        return shares
    factor = _checked((name, hook, "factor", shares.factor), len(tree.accounts.associations))
    if not (isfinite(factor[factor.argmin()]) and isfinite(factor[factor.argmax()])):
        raise PluginError(name, hook, "a factor is not a finite number; guard against 0 / 0")
    return shares


def _checked(column: _Column, size: int) -> Any:
    values = column[3]
    if (
        type(values) is np.ndarray
        and values.ndim == 1
        and len(values) == size
        and values.dtype in _NUMBERS
    ):
        return values
    plugin, hook, name, _ = column
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        array = None
    if values is None or array is None or array.ndim != 1:
        got = type(values).__name__
        raise PluginError(
            plugin, hook, f"{name} is a {got}, not an array with a number for each row"
        )
    if len(array) != size:
        raise PluginError(plugin, hook, f"{name} has {len(array)} values for {size} rows")
    return array


def _not_finite(columns: list[_Column], jobs: Jobs) -> PluginError:
    plugin, hook, name, values = max(
        columns, key=lambda c: np.nan_to_num(np.abs(c[3]), nan=np.inf).max()
    )
    row = int(np.argmin(np.isfinite(values)))
    problem = f"{name} is {values[row]} for job {jobs.id[row]}; priorities must be finite numbers"
    return PluginError(plugin, hook, problem)
