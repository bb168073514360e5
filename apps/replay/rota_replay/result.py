"""The Python interface: `replay` and its `Result`.

Every `rota` command imports this with the package, so the rest is imported on first use.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, Self

from rota_replay.history import History
from rota_replay.records import Records

if TYPE_CHECKING:
    from rota_replay.run import Replay

File = str | PathLike[str]
Columns = str | Mapping[str, str] | None


class Frame(Protocol):
    """A DataFrame of pandas or polars, or any other table that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = File | History | Frame


class Result:
    """`summary`, `jobs()` and `shares()` give what `--json`, `--jobs` and `--shares` write."""

    def __init__(self, replay: "Replay") -> None:
        self._replay = replay
        self._kept: tuple[list[dict[str, Any]], list[dict[str, Any]]] | None = None

    def _close(self) -> Self:
        """Close the plugins, having asked them whatever would be worked out on demand."""
        assembly = self._replay.engine.assembly
        with closing(self._replay.choices):
            closers = {hook.plugin for hook in assembly.hooks["rota_close"]}
            # A policy object may go on to another replay, and its figures with it.
            if closers or assembly.hooks["rota_figures"]:
                _ = self.summary, self._records
            if any(role and role.name in closers for role in (assembly.usage, assembly.fairshare)):
                self._kept = list(self.jobs()), self.shares()
        return self

    @cached_property
    def _records(self) -> Records:
        return Records(self._replay.engine)

    @cached_property
    def summary(self) -> dict[str, Any]:
        from rota_replay.summary import summarise

        return summarise(self._replay)

    def jobs(self) -> Iterator[dict[str, Any]]:
        """A record of each submission, in order. `pandas.DataFrame(result.jobs())` takes them."""
        if self._kept:
            return iter(self._kept[0])
        records = self._records
        return (records.of(submission, outcome) for submission, outcome in self._replay.outcomes())

    def jobs_table(self) -> Any:
        """The jobs as a flat pyarrow.Table, for `.to_pandas()` or `polars.DataFrame`."""
        from rota_replay.flat import jobs_table

        return jobs_table(self.jobs(), self._replay)

    def shares(self) -> list[dict[str, Any]]:
        """Each association's shares, usage and factor at the end."""
        from rota_slurm.shares import FairShare

        if self._kept:
            return self._kept[1]
        usage = self._replay.engine.assembly.usage.implementation
        return FairShare(self._replay.choices).rows_at(usage, self._replay.engine.now)


def replay(
    history: Source,
    *,
    conf: File | None = None,
    settings: Mapping[str, object] | Iterable[str] = (),
    policies: Iterable[object] = (),
    accounts: File | None = None,
    qos: File | None = None,
    usage: File | None = None,
    events: File | None = None,
    reservations: File | None = None,
    calibration: File | None = None,
    format: str | None = None,
    columns: Columns = None,
    timezone: str | None = None,
    time_format: str | None = None,
    cluster: str | None = None,
    since: int | str | None = None,
    warm_up: int | str | None = None,
    until: int | str | None = None,
) -> Result:
    """Replay a history, as `rota replay` does with the options of the same names.

    `history` may be a DataFrame, with `columns` mapping sacct's names to its own.
    `settings` are what `--set` takes: a dict, or `KEY=VALUE` texts. `policies` are switched on
    after the site's own: objects with hooks, modules, paths or installed names. A `warm_up` given
    as a number is in seconds. Notices are warnings of the logger `rota`.
    """
    from rota_replay.prepared import Prepared
    from rota_replay.window import last_moment

    run = Prepared(
        history,
        conf,
        settings,
        (accounts, qos, usage),
        events=events,
        reservations=reservations,
        calibration=calibration,
        format=format,
        columns=columns,
        timezone=timezone,
        time_format=time_format,
        cluster=cluster,
    ).replay(policies, since, warm_up)
    with run.closed_on_failure():
        run.run(last_moment(run.history, until))
    return Result(run)._close()
