"""The jobs that count towards a limit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rota.api import Held, Holdings

Filter = dict[str, Any]
"""Arguments of `Holdings.of`."""


@dataclass(slots=True, eq=False)
class Group:
    """Some jobs, as filters whose totals are added or taken away.

    A QOS needs several, as it covers its own jobs and also those of its partitions.
    """

    terms: tuple[tuple[int, Filter], ...]
    payer: int | str
    """Whose past usage counts: an association's row, or the name of a QOS."""
    _usage: Holdings | None = None
    _totals: list[tuple[int, Held]] = field(default_factory=list)
    _only: Held | None = None
    """The totals of the one term that most groups have."""

    @classmethod
    def of_association(cls, row: int) -> "Group":
        return cls(((1, {"association": row}),), row)

    @classmethod
    def of_qos(cls, qos: str, partitions: Iterable[str]) -> "Group":
        terms = [(1, {"qos": qos})]
        for name in partitions:
            terms += [(1, {"partition": name}), (-1, {"partition": name, "qos": qos})]
        return cls(tuple(terms), qos)

    def of_user(self, user: str) -> "Group":
        return Group(tuple((sign, term | {"user": user}) for sign, term in self.terms), self.payer)

    def of_account(self, account: str, children: Iterable[str]) -> "Group":
        """Without the accounts below it, each of which has an allowance of its own."""
        parts = [(1, account), *((-1, child) for child in children)]
        terms = ((a * b, term | {"account": name}) for a, term in self.terms for b, name in parts)
        return Group(tuple(terms), self.payer)

    def totals(self, usage: Holdings) -> list[tuple[int, Held]]:
        if usage is not self._usage:
            self._totals = [(sign, usage.of(**term)) for sign, term in self.terms]
            self._usage, self._only = usage, self._totals[0][1] if len(self.terms) == 1 else None
        return self._totals

    def submitted(self, usage: Holdings) -> int:
        return sum([sign * held.submitted for sign, held in self.totals(usage)])

    def held(self, usage: Holdings, tres: str) -> int:
        """How much the running jobs hold of a resource or, if none is named, how many they are."""
        if usage is self._usage and (only := self._only) is not None:
            return only.tres.get(tres, 0) if tres else only.jobs
        total = 0
        for sign, held in self._totals if usage is self._usage else self.totals(usage):
            total += sign * (held.tres.get(tres, 0) if tres else held.jobs)
        return total

    def nodes(self, usage: Holdings) -> dict[int, int]:
        """How many of the jobs are on each node that has any."""
        if len(totals := self.totals(usage)) == 1:
            return totals[0][1].on_node
        counts: Counter[int] = Counter()
        for sign, held in totals:
            (counts.update if sign > 0 else counts.subtract)(held.on_node)
        return +counts
