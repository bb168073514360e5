"""Search the first part of a history for better settings, and test the best on the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import inf
from typing import TYPE_CHECKING, Any

from rota.errors import InputError
from rota_replay.figures import alike
from rota_replay.history import History
from rota_replay.whatif.comparison import Basis, compare, relative
from rota_replay.whatif.goals import Check, Objective, Requirement
from rota_replay.whatif.measure import Measures
from rota_replay.whatif.noise import differences, mean
from rota_replay.whatif.scenario import Scenario
from rota_replay.whatif.space import Axis
from rota_replay.whatif.trial import Part
from rota_replay.whatif.verdict import is_poor, verdict_lines
from rota_slurm.printing import counted

if TYPE_CHECKING:
    import optuna

Run = Callable[[Sequence[Scenario], int, Part], list[list[Measures]]]
"""Gives each scenario's repeats on a part of the history."""
MORE_TO_CONFIRM = 2
"""The test on the rest has this many more repeats than the search, so it always has intervals."""
_LOG_SCALE_FROM = 50
"""A range whose ends differ by this factor is searched by ratios."""


@dataclass(frozen=True)
class Search:
    space: Sequence[Axis]
    objective: Objective
    requirements: Sequence[Requirement]
    trials: int
    batch: int
    """How many candidates are drawn before the results of any of them are known."""
    repeats: int


@dataclass(frozen=True)
class Candidate:
    scenario: Scenario
    value: float | None
    checks: list[Check]

    @property
    def excess(self) -> float:
        return inf if self.value is None else sum(max(c.excess, 0) for c in self.checks)


def import_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        fix = "Install it with: pip install 'rota[tune]'"
        raise InputError("rota tune", "Optuna is not installed", fix) from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


def split_at(history: History, fraction: float) -> int:
    """The time before which that fraction of the measured jobs is submitted."""
    times = [job.at for job in history.submissions if not history.warms_up(job)]
    cut = times[int(len(times) * fraction)] if times else 0
    if not times or cut == times[0]:
        cause = "no job is submitted before the split, so there is nothing to search on"
        raise InputError("--split", cause, "Give a larger fraction, or a longer history")
    return cut


def tune(baseline: Scenario, search: Search, cut: int, run: Run, basis: Basis) -> dict[str, Any]:
    """The result is what `--json` prints, but for the lines to paste."""
    objective, first = search.objective, Part(end=cut)
    result: dict[str, Any] = {
        "unreliable": is_poor(basis.trust),
        "objective": objective.target.title(),
        "figure": objective.target.key,
        "split_at": cut,
        "baseline": None,
        "trials": [],
        "best": None,
        "confirmation": None,
    }
    if result["unreliable"]:
        return result | {"outcome": "unreliable"}
    (before,) = run([baseline], search.repeats, first)
    for target in (objective.target, *(r.target for r in search.requirements)):
        target.check(before)
    candidates = list(
        _candidates(baseline, search, before, lambda s: run(s, search.repeats, first))
    )
    best = min(candidates, key=lambda c: (c.excess, -objective.better * (c.value or 0)))
    start = mean(objective.per_run(before) or [0])
    result |= {"baseline": start, "trials": [*map(_as_json, candidates)], "best": _as_json(best)}
    if best.excess > 0:
        return result | {"outcome": "infeasible"}
    if objective.better * ((best.value or 0) - start) <= 0:
        return result | {"outcome": "no_gain"}

    sides = [baseline, best.scenario]
    runs = run(sides, search.repeats + MORE_TO_CONFIRM, Part(begin=cut))
    checks = [requirement.check(*runs) for requirement in search.requirements]
    old, new = map(objective.per_run, runs)
    cell = None
    if old and new:
        cell = asdict(differences([list(zip(old, new, strict=True))], objective.better)[0])
    holds = cell and cell["verdict"] == "better" and all(check.excess <= 0 for check in checks)
    return result | {
        "outcome": "confirmed" if holds else "not_confirmed",
        "confirmation": {
            "objective": cell,
            "requirements": _checks_as_json(checks),
            "comparison": compare(sides, runs, basis),
        },
    }


def _candidates(
    baseline: Scenario,
    search: Search,
    before: Sequence[Measures],
    run: Callable[[Sequence[Scenario]], list[list[Measures]]],
) -> Iterator[Candidate]:
    """The draws depend only on earlier results, so a rerun retraces them."""
    optuna, objective = import_optuna(), search.objective
    sampler = optuna.samplers.TPESampler(
        seed=0, n_startup_trials=min(10, max(search.trials // 3, 1)), constant_liar=True
    )
    direction = "maximize" if objective.better > 0 else "minimize"
    study = optuna.create_study(sampler=sampler, direction=direction)
    for first in range(0, search.trials, search.batch):
        trials = [study.ask() for _ in range(min(search.batch, search.trials - first))]
        drawn = [
            baseline.changed(f"{axis.key}={_draw(trial, axis)}" for axis in search.space)
            for trial in trials
        ]
        for trial, scenario, runs in zip(trials, drawn, run(drawn), strict=True):
            values = objective.per_run(runs)
            checks = [requirement.check(before, runs) for requirement in search.requirements]
            candidate = Candidate(scenario, mean(values) if values else None, checks)
            for number, check in enumerate(checks):
                trial.set_constraint(str(number), check.excess)
            study.tell(trial, -objective.better * inf if values is None else candidate.value)
            yield candidate


def _draw(trial: "optuna.Trial", axis: Axis) -> str:
    """A value as it will be written. Nobody wants a weight of 10,437, so it keeps two digits."""
    if not axis.is_range:
        return str(trial.suggest_categorical(axis.key, axis.values))
    low, high = map(float, axis.values)
    by_ratio = low > 0 and high >= _LOG_SCALE_FROM * low
    if whole := "." not in "".join(axis.values):
        value: float = trial.suggest_int(axis.key, int(low), int(high), log=by_ratio)
    else:
        value = trial.suggest_float(axis.key, low, high, log=by_ratio)
    # A narrow range, such as 1000..1050, needs more digits to be searched at all.
    digits = 1 + len(str(int(max(abs(low), abs(high)) / (high - low))))
    value = min(max(float(f"{value:.{digits}g}"), low), high)
    if axis.key.lower().partition(".")[0] == "nodes":
        return f"{int(value):+}"
    return str(int(value)) if whole else f"{value:.15f}".rstrip("0").rstrip(".")


def _checks_as_json(checks: Sequence[Check]) -> list[dict[str, Any]]:
    return [
        {"text": check.requirement, "holds": check.excess <= 0, "detail": check.detail}
        for check in checks
        if check.excess > 0 or not check.guard
    ]


def _as_json(candidate: Candidate) -> dict[str, Any]:
    return {
        "settings": list(candidate.scenario.changes),
        "value": candidate.value,
        "requirements": _checks_as_json(candidate.checks),
    }


_OUTCOMES = {
    "confirmed": "The gain holds in a replay of jobs that the search did not see. To adopt it:",
    "not_confirmed": "The rest of the history does not confirm it. Keep the present settings.",
    "unreliable": "Nothing is recommended: a search would tune a cluster that is not yours.",
    "no_gain": "None replays better than the baseline. Keep the present settings.",
    "infeasible": "No candidate meets the requirements. Keep the present settings, or ease them.",
}


def tune_lines(result: Mapping[str, Any]) -> Iterator[str]:
    yield from (*verdict_lines(result["trust"]), "")
    if not result["unreliable"]:
        yield from (*_search_lines(result), "")
    yield _OUTCOMES[result["outcome"]]
    if result["lines"]:
        yield from ("", *result["lines"])


def _search_lines(result: Mapping[str, Any]) -> Iterator[str]:
    best, key, title = result["best"], result["figure"], result["objective"]
    tried = {tuple(trial["settings"]): trial["requirements"] for trial in result["trials"]}
    allowed = sum(all(check["holds"] for check in checks) for checks in tried.values())
    yield f"Search: {counted(len(tried), 'candidate')}, {allowed} within the requirements"
    yield f"  {'best' if allowed else 'nearest'}: {' '.join(best['settings'])}"
    if best["value"] is not None:
        yield f"  replayed {title}: {' -> '.join(alike(key, result['baseline'], best['value']))}"
    yield from _requirement_lines([r for r in best["requirements"] if not r["holds"]])
    if confirmation := result["confirmation"]:
        yield from ("", "Test on the rest of the history")
        if cell := confirmation["objective"]:
            values = " -> ".join(alike(key, cell["baseline"], cell["value"]))
            yield f"  replayed {title}: {values} ({relative(key, cell)}, {cell['verdict']})"
        yield from _requirement_lines(confirmation["requirements"])
        yield from (f"  {line}" for line in confirmation["comparison"]["sides"][1]["finding"])


def _requirement_lines(requirements: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for entry in requirements:
        yield f"  {'holds' if entry['holds'] else 'FAILS'}: {entry['text']} ({entry['detail']})"
