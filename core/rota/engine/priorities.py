"""Priorities: asked of the plugins for new jobs, and for all at each periodic calculation.

A calculation that nobody looks at is never made. When one is needed late it is made as of its
own time, so the result is the same.
"""

from collections.abc import Mapping
from functools import reduce
from math import isfinite
from typing import Any

import numpy as np

from rota.engine.queue import MAX_PRIORITY
from rota.engine.state import State
from rota.errors import PluginError, blame
from rota.model.arrays import Floats, Ints, as_floats
from rota.model.columns import Jobs
from rota.model.job import Job
from rota.model.shares import ask, checked_factor
from rota.model.tree import Tree
from rota.model.verdicts import Wait

_FLOAT = np.dtype(np.float64)


class Priorities:
    def __init__(self, state: State) -> None:
        assembly = state.assembly
        self._state, self._queue = state, state.queue
        self._role = assembly.priority
        self._site_factors = assembly.hooks["rota_priority_factor"]
        self._site_columns: dict[str, tuple[str, str]] = {}
        """The plugin and hook behind each column that is not the role's."""
        self._origin, self._period = assembly.site.origin, assembly.settings.priority_calc_period
        needed = assembly.fairshare and getattr(self._role.player, "needs_fairshare", True)
        self._tree = Tree(assembly.site.accounts) if needed else None
        self._factor_by_row = np.zeros(len(assembly.site.accounts.associations) + 1)
        """Fair share by association, and last 0 for jobs that have none."""
        self._factor: Floats | None = None
        """The last factors, if read-only: an algorithm may give the same array again."""
        self._shares_due = self._origin
        self._newest = self._origin
        """When a new job was last ranked."""
        constant = getattr(self._role.player, "constant", False)
        self.periodic = bool(self._site_factors) or not constant
        quick = state.shortcuts and not self.periodic
        self._points = getattr(self._role.player, "points", None) if quick else None
        self.on_time = self.periodic and (bool(self._site_factors) or not state.shortcuts)
        """Whether calculations read what cannot be had as of an earlier time, and so cannot be put
        off: a site factor's own state, or usage by resource."""
        self.due = self._origin if self.periodic else 2**62
        """The time of the first calculation that has not been made."""
        self.failure: Wait | None = None
        """Set while the priorities are unknown, which keeps every job waiting."""

    def next_calculation(self) -> int:
        now = self._state.now
        return now + self._period - (now - self._origin) % self._period

    def rank_new(self) -> None:
        queue, now = self._queue, self._state.now
        count = len(queue.rows) - queue.unranked
        try:
            if self._points:
                priorities = list(map(self._from_points, queue.rows[queue.unranked :]))
            elif count == 1:
                priorities = [self._single(queue.view(queue.unranked), now)]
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
        state, queue, following = self._state, self._queue, self.next_calculation()
        as_of = state.now if self.failure else following - self._period
        if self.periodic:
            self.due = following
        try:
            if queue.rows:
                priorities = self._total(queue.view(), as_of)
                if queue.rerank(priorities, as_of, self._newest > as_of) or self.failure:
                    state.version += 1
            self.failure = None
        except PluginError as error:
            self.failure = state.fail(error.plugin, error.hook, error)

    def factors(self) -> Mapping[str, Floats]:
        """The weighted columns behind the rows' priorities."""
        as_of = self.next_calculation() - self._period
        return self._columns(self._queue.view(), as_of, max(as_of, self._newest))

    def _from_points(self, job: Job) -> int:
        assert self._points is not None
        try:
            return _bounded(int(self._points(job) - job.spec.nice))
        except Exception as error:
            raise blame(self._role.name, "points", error) from error

    def _single(self, jobs: Jobs, now: int) -> int:
        # The usual case, in which plain floats beat numpy several times over.
        total, columns = 0.0, self._columns(jobs, now, now)
        for values in columns.values():
            total += values.item()
        if not isfinite(total):
            raise self._not_finite(columns, jobs)
        return _bounded(int(total - self._queue.rows[-1].spec.nice))

    def _total(self, jobs: Jobs, now: int) -> Ints:
        columns = self._columns(jobs, now, now)
        total: Floats = reduce(np.add, columns.values()) if columns else np.zeros(len(jobs))
        if self._queue.has_nice:
            total = total - jobs.nice
        # argmin and argmax find a NaN too, and cost far less than min and max on short arrays.
        if not (total[total.argmin()] >= 1 and total[total.argmax()] <= MAX_PRIORITY):
            if not np.isfinite(total).all():
                raise self._not_finite(columns, jobs)
            total = total.clip(1, MAX_PRIORITY)
        return total.astype(np.int64)

    def _columns(self, jobs: Jobs, now: int, site_now: int) -> Mapping[str, Floats]:
        """The role's columns, and then the site's."""
        fairshare = None
        if self._tree is not None:
            if self._state.now >= self._shares_due:
                self._share_out(self._tree)
            fairshare = self._factor_by_row[jobs.association]
        try:
            columns: Mapping[str, Any] = self._role.player.factors(jobs, fairshare, now)
        except Exception as error:
            raise blame(self._role.name, "factors", error) from error
        if type(columns) is not dict and not isinstance(columns, Mapping):
            raise PluginError(self._role.name, "factors", "it must return a dict of arrays by name")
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

    def _share_out(self, tree: Tree) -> None:
        state = self._state
        algorithm, usage = state.assembly.fairshare, state.assembly.usage
        assert algorithm is not None
        try:
            tree = tree.with_usage(usage.player.calculated(state.now), self._tres_seconds)
        except Exception as error:
            raise blame(usage.name, "calculated", error) from error
        shares = ask(algorithm.name, algorithm.player, tree)
        if self._factor is None or shares.factor is not self._factor:
            self._factor_by_row[:-1] = factor = checked_factor(algorithm.name, shares, tree)
            self._factor = None if factor.flags.writeable else factor
        self._shares_due = self.next_calculation()

    def _tres_seconds(self, row: int) -> Mapping[str, float]:
        self.on_time = self.periodic
        return self._state.holdings.tres_seconds(row)

    def _fault(self, column: str, problem: str) -> PluginError:
        plugin, hook = self._site_columns.get(column, (self._role.name, "factors"))
        return PluginError(plugin, hook, problem)

    def _not_finite(self, columns: Mapping[str, Floats], jobs: Jobs) -> PluginError:
        name = max(columns, key=lambda name: np.nan_to_num(abs(columns[name]), nan=np.inf).max())
        row = np.isfinite(columns[name]).argmin()
        found = f"{name} is {columns[name][row]} for job {jobs.id[row]}"
        return self._fault(name, f"{found}; priorities must be finite numbers")


def _bounded(priority: int) -> int:
    return priority if 1 <= priority <= MAX_PRIORITY else min(max(priority, 1), MAX_PRIORITY)
