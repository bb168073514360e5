"""Plugins that owe nothing to the bundled ones, for the roles that have no template."""

from collections import Counter

import numpy as np

from rota.api import Victim, hookimpl


class Totals:
    """Usage that never decays."""

    def __init__(self, site):
        self.names = [f"{a.account}/{a.user}" for a in site.accounts.associations]
        self.spent, self.running = Counter(), {}

    def bill(self, tres, partition):
        return tres["cpu"]

    def start(self, job, now):
        if job.association >= 0:
            self.running[job.id] = self.names[job.association], job.billing, now

    def stop(self, job, now):
        if job.id in self.running:
            name, rate, since = self.running.pop(job.id)
            self.spent[name] += rate * ((now if job.end is None else job.end) - since)

    def save(self, now):
        totals = self.spent.copy()
        for name, rate, since in self.running.values():
            totals[name] += rate * max(now - since, 0)
        return totals

    def current(self, now):
        totals = Totals.save(self, now)
        return np.array([totals[name] for name in self.names], float)

    def calculated(self, now):
        return self.current(now)

    def tres_seconds(self, owner, now):
        return {}

    def reset(self, owner, now):
        if not isinstance(owner, str):
            self.spent[self.names[owner]] -= self.current(now)[owner]

    def restore(self, state):
        self.spent = Counter(state)


class UrgentFirst:
    def __init__(self, site):
        pass

    def victims(self, job, running, now):
        below = [other for other in running if other.partition != "urgent"]
        return [Victim(other, "REQUEUE") for other in below if job.partition == "urgent"]


def offering(hook, name, factory):
    """A plugin that offers one role."""
    return type("offering", (), {hook: hookimpl(lambda self: {name: factory})})()
