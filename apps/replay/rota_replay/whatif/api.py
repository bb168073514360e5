"""The Python interface: `compare` and its `Comparison`.

Every `rota` command imports this with the package, so the rest is imported on first use.
"""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rota.errors import InputError
from rota_replay.result import Columns, File, Source

if TYPE_CHECKING:
    from rota_replay.history import History
    from rota_replay.whatif.trial import Setup

Change = str | Mapping[str, object]


class Comparison:
    """`summary` is what `rota compare --json` prints, and `str()` what it prints without."""

    def __init__(
        self, summary: dict[str, Any], history: "History", setups: Mapping[str, "Setup"]
    ) -> None:
        self.summary, self._history, self._setups = summary, history, setups

    def __str__(self) -> str:
        from rota_replay.whatif.text import comparison_lines

        return "\n".join(comparison_lines(self.summary))

    def figures_table(self) -> Any:
        """What `--csv` writes, as a pyarrow.Table: a row for each side, group and figure."""
        from rota_replay.arrow import pyarrow
        from rota_replay.whatif.text import COLUMNS, comparison_rows

        pa = pyarrow("a table of figures")
        texts = ("side", "by", "group", "figure", "verdict")
        schema = pa.schema(
            {name: pa.string() if name in texts else pa.float64() for name in COLUMNS}
        )
        rows = [dict(zip(COLUMNS, row, strict=True)) for row in comparison_rows(self.summary)]
        return pa.Table.from_pylist(rows, schema)

    def jobs_table(self) -> Any:
        """As a replay's, with the `side` first. It replays each side's first run once more."""
        from rota_replay.arrow import pyarrow
        from rota_replay.whatif.trial import Trial, run_trial

        pa, tables = pyarrow("a table of jobs"), []
        for name, setup in self._setups.items():
            jobs = run_trial(self._history, Trial(setup, 0, listed=True)).jobs
            tables.append(jobs.add_column(0, "side", pa.repeat(name, len(jobs))))
        return pa.concat_tables(tables)


def compare(
    history: Source,
    changes: Change | Iterable[Change],
    *,
    conf: File | None = None,
    settings: Mapping[str, object] | Iterable[str] = (),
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
    repeats: int = 5,
    workers: int = 1,
) -> Comparison:
    """Compare the site as it is with other sides, as `rota compare` does.

    Each of `changes` is a side: what `--with` takes, or a dict of the same keys. The other
    arguments are those of `replay`, and `--repeats` and `--workers`. Notices go to standard error.
    """
    from rota_replay.options import AlreadyRead
    from rota_replay.prepared import Prepared, overrides_of
    from rota_replay.whatif import comparison
    from rota_replay.whatif.runner import StudyRunner
    from rota_replay.whatif.scenario import sides

    given = [changes] if isinstance(changes, str | Mapping) else list(changes)
    texts = [each if isinstance(each, str) else shlex.join(overrides_of(each)) for each in given]
    if not texts:
        raise InputError("changes", "there are none", "Give, say, ['PriorityWeightAge=1000']")
    if min(repeats, workers) < 1:
        raise InputError("repeats" if repeats < 1 else "workers", "it is below 1", "Give 1 or more")
    prepared = Prepared(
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
    )
    last = None if until is None else str(until)
    loaded = AlreadyRead(Path(), history=prepared.windowed(since, warm_up))
    with StudyRunner(loaded, prepared.files, last, workers, None) as runner:
        scenarios = sides(runner.baseline, texts)
        runner.load(scenarios)
        runner.start(len(scenarios) * repeats)
        runs, study = runner.run(scenarios, repeats), runner.study
        summary = comparison.compare(scenarios, runs, study.basis) | runner.basis()
        return Comparison(summary, study.history, {s.name: study.setup(s) for s in scenarios})
