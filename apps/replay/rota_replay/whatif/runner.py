"""What the commands share while they run: the study, its workers, progress and the resume file."""

import hashlib
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rota.errors import InputError, RotaError
from rota.notation import quoted
from rota_replay.options import HistoryFile
from rota_replay.outputs import Outputs, notify, progress_bar
from rota_replay.page.run_data import RunData
from rota_replay.whatif import files_used
from rota_replay.whatif.interim import Interim
from rota_replay.whatif.measure import FIGURES_VERSION, Measures
from rota_replay.whatif.resume import ResumeFile, cached_path
from rota_replay.whatif.scenario import BASELINE, Scenario
from rota_replay.whatif.study import Study
from rota_replay.whatif.trial import WHOLE, Outcome, Part, Trial
from rota_replay.whatif.verdict import of_baseline
from rota_replay.whatif.workers import LocalWorkers, Workers, local_cores
from rota_replay.window import submitted_by
from rota_slurm.options import SiteFiles
from rota_slurm.printing import counted

RUN = f"run/v{FIGURES_VERSION}/"
"""How the keys of runs begin in a resume file."""
_KEPT = ("measures", "trust", "notices", "files", "charts")
_LOG_SECONDS = 30


class StudyRunner(Outputs):
    """Use it in a `with`: `load` the scenarios, `create` the outputs, `start`, and `run`."""

    workers: Workers
    study: Study

    def __init__(
        self,
        history_file: HistoryFile,
        site_files: SiteFiles,
        until: str | None,
        workers: int | None,
        scheduler: str | None,
    ) -> None:
        """It takes the options that compare, sweep and tune have in common."""
        super().__init__(history_file.files)
        self.history_file, self.site_files, self._until = history_file, site_files, until
        self._processes, self._scheduler = workers, scheduler
        self._stored: ResumeFile | None = None
        self.charts: list[RunData] = []
        """Of the first run of each scenario, if they were asked for."""
        names = ("conf", "accounts", "qos", "usage")
        paths: dict[str, Any] = {
            name: self._rereadable(getattr(site_files, name)) for name in names
        }
        self.baseline = Scenario(BASELINE, replace(site_files, **paths))

    def _rereadable(self, path: Path | None) -> Path | None:
        """Each scenario reads the files again, which a pipe would not allow."""
        if path is None or not path.is_fifo():
            return path
        copy = Path(self.enter_context(TemporaryDirectory(prefix="rota-"))) / path.name
        with path.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return copy

    def load(self, scenarios: Sequence[Scenario]) -> None:
        """Read the history, and every file of these scenarios."""
        beside = self.history_file.files[1:]
        self.study = Study(submitted_by(self.history_file.load(), self._until), notify, beside)
        for scenario in scenarios:
            self.in_use.update(self.study.setup(scenario).inputs)

    def resume(self, path: Path | None, question: object) -> ResumeFile:
        """Keep finished runs: in `path` for good, or else in the cache until all are done."""
        name = hashlib.sha256(repr((self.study.digest, question)).encode()).hexdigest()[:20]
        try:
            stored = self._stored = self._open(path or cached_path(name))
        except OSError as error:
            cause = f"finished runs cannot be kept here: {error.strerror}"
            if path:
                raise InputError(str(path), cause, "Name another file with --resume") from None
            notify(f"{error.filename}: {cause}. To go on after an interruption, give --resume FILE")
            return self._open(Path(self.enter_context(TemporaryDirectory(prefix="rota-")), name))
        self.in_use.add(stored.path)
        if outdated := sum(key.startswith("run/") and not key.startswith(RUN) for key in stored):
            notify(
                f"{stored.path} has {counted(outdated, 'run')} of a release that measured other "
                "figures. They stay in the file, and are not used."
            )

        def finish(error: type[BaseException] | None, *_: object) -> None:
            if error is KeyboardInterrupt:
                notify("interrupted; the same command goes on from here")
            elif error is None:
                if reused := sum(key.startswith("run/") for key in stored.reused):
                    notify(f"took {counted(reused, 'run')} from {stored.path}")
                if path is None:
                    stored.path.unlink(missing_ok=True)

        self.push(finish)
        return stored

    def _open(self, path: Path) -> ResumeFile:
        return ResumeFile(path, self.enter_context(path.open("a+b")))

    def start(self, runs: int) -> None:
        history, processes, scheduler = self.study.history, self._processes, self._scheduler
        if scheduler and processes:
            raise InputError("--workers", "it counts local processes", "Leave out --scheduler")
        if scheduler:
            from rota_replay.whatif.dask_workers import DaskWorkers

            workers: Workers = DaskWorkers(history, scheduler, notify)
        else:
            size = min(processes or local_cores(), runs)
            workers = LocalWorkers(history, size) if size > 1 else Workers(history)
        self.workers = self.enter_context(closing(workers))
        self._bar = None
        if sys.stderr.isatty():
            self._bar = self.enter_context(progress_bar(runs, counted=True))
        self._done, self._total, self._logged = 0, runs, time.monotonic()

    def _advance(self, runs: int) -> None:
        self._done += runs
        if self._bar:
            self._bar(self._done)
        elif time.monotonic() >= self._logged + _LOG_SECONDS:  # in a log, as under sbatch
            self._logged = time.monotonic()
            notify(f"{self._done:,} of {self._total:,} runs done")

    def judge_baseline(self) -> None:
        """Get the verdict on the whole history, for a command that runs only parts of it."""
        if any(job.recorded_start is not None for job in self.study.history.submissions):
            self.run([self.baseline], 1)
        else:
            self._advance(1)

    def run(
        self, scenarios: Sequence[Scenario], repeats: int, part: Part = WHOLE, charted: bool = False
    ) -> list[list[Measures]]:
        """Each scenario's repeats. With `charted`, the first of each brings its charts.

        Every scenario has its first run before any has its second, for an early look at them all.
        """
        study = self.study
        grid = [
            [Trial(study.setup(scenario), n, part, charted and not n) for n in range(repeats)]
            for scenario in scenarios
        ]
        trials = {row[n].key: row[n] for n in range(repeats) for row in grid}
        names = {t.key: s.name for s, row in zip(scenarios, grid, strict=True) for t in row}
        done = self._kept(trials)
        self._advance(len(scenarios) * repeats - len(trials) + len(done))
        interim = Interim(scenarios, grid, done)
        to_run = [trial for key, trial in trials.items() if key not in done]
        for trial, outcome in self.workers.run(to_run):
            if isinstance(outcome, RotaError):
                raise InputError(f"under {quoted(names[trial.key])}", str(outcome))
            done[trial.key] = outcome
            if self._stored:
                kept = {key: getattr(outcome, key) for key in _KEPT}
                self._stored.put(self._stored_key(trial), kept)
            self._advance(1)
            if part == WHOLE and len(done) < len(trials):
                for line in interim.news(trial):
                    notify(line)
        for first, *_ in grid:
            study.announce([f"{names[first.key]}: {notice}" for notice in done[first.key].notices])
        firsts = [done[row[0].key] for row in grid]
        if scenarios[0] is self.baseline and part == WHOLE:
            study.basis.trust = of_baseline(firsts[0].trust)
        self.charts = [first.charts for first in firsts if first.charts]
        return [[done[trial.key].measures for trial in row] for row in grid]

    def _stored_key(self, trial: Trial) -> str:
        return f"{RUN}{self.study.digest}/{trial.key}"

    def _kept(self, trials: Mapping[str, Trial]) -> dict[str, Outcome]:
        """What the resume file has of these trials, and is still true."""
        found, digest_of = {}, cache(files_used.digest_of)
        for key, trial in trials.items():
            if self._stored and (kept := self._stored.get(self._stored_key(trial))):
                fresh = all(digest_of(name) == digest for name, digest in kept["files"].items())
                if fresh and (kept["charts"] or not trial.charted):
                    found[key] = Outcome(**kept)
                else:
                    self._stored.discard(self._stored_key(trial))
        return found

    def basis(self) -> dict[str, Any]:
        """The baseline's accuracy against the recorded waits, and the notices."""
        return {"trust": self.study.basis.trust, "notices": list(self.study.notices)}
