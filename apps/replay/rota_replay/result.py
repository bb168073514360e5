"""What a replay found."""

from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile
from typing import Any

from rota.assembly import Choices
from rota.engine import Engine
from rota.model.job import Job
from rota.model.shares import list_shares, shares_of
from rota.model.tree import Tree
from rota_replay.clock import Clock
from rota_replay.history import History, Submission
from rota_replay.records import Records
from rota_replay.summary import summarise
from rota_replay.trust import trust


class Result:
    """`summary`, `jobs()` and `shares()` give what `--json`, `--jobs` and `--shares` write."""

    def __init__(
        self, history: History, choices: Choices, engine: Engine, clock: Clock, until: int | None
    ) -> None:
        self._history, self._choices, self._engine = history, choices, engine
        self._clock, self._until = clock, until

    def _outcomes(self) -> Iterator[tuple[Submission, Job | str]]:
        """Each submission that was played, with each of its jobs or why it was refused."""
        for submission, played in zip(self._history.submissions, self._clock.played, strict=False):
            if isinstance(played, (Job, str)):
                yield submission, played
            else:
                yield from ((submission, job) for job in played)

    @cached_property
    def summary(self) -> dict[str, Any]:
        history, clock = self._history, self._clock
        summary = summarise(history, self._engine, self._outcomes(), clock.interrupted, self._until)
        if clock.displaced:
            cause = "were running at the start, did not fit this cluster, and queued again"
            summary["adjusted_by_cause"][cause] = clock.displaced
        return summary | {"trust": self.trust()}

    def trust(self) -> dict[str, Any] | None:
        """The waits against the recorded ones, or None if the history has none."""
        measured = dropwhile(lambda pair: self._history.warms_up(pair[0]), self._outcomes())
        return trust(measured, self._until)

    def jobs(self) -> Iterator[dict[str, Any]]:
        """A record of each submission, in order. `pandas.DataFrame(result.jobs())` takes them."""
        records = Records(self._engine)
        return (records.of(submission, outcome) for submission, outcome in self._outcomes())

    def shares(self) -> list[dict[str, Any]]:
        """Each association's shares, usage and factor at the end."""
        choices, usage, now = self._choices, self._engine.assembly.usage.player, self._engine.now
        algorithm = choices.build("fairshare", choices.chosen("fairshare") or "fairshare/fair_tree")
        tree = Tree(choices.site.accounts).with_usage(
            usage.calculated(now), lambda row: usage.tres_seconds(row, now)
        )
        return list_shares(
            tree, shares_of(algorithm.name, algorithm.player, tree), usage.current(now)
        )
