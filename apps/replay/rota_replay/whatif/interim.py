"""Results as they come: the verdict, and each side's mean wait once there is one to compare."""

from collections.abc import Iterator, Mapping, Sequence

from rota_replay.figures import alike
from rota_replay.whatif.measure import ALL
from rota_replay.whatif.noise import mean
from rota_replay.whatif.scenario import Scenario
from rota_replay.whatif.trial import Outcome, Trial
from rota_replay.whatif.verdict import of_baseline, verdict_lines


class Interim:
    def __init__(
        self,
        scenarios: Sequence[Scenario],
        grid: Sequence[Sequence[Trial]],
        done: Mapping[str, Outcome],
    ) -> None:
        """The caller adds to `done`, by the trials' keys. The first scenario is the baseline."""
        self._names = [scenario.name for scenario in scenarios]
        self._keys = [[trial.key for trial in row] for row in grid]
        self._sides: dict[str, list[int]] = {}
        for number, keys in enumerate(self._keys):
            for key in keys:
                self._sides.setdefault(key, []).append(number)
        self._done = done
        self._told = [0] * len(grid)
        """How many runs of each side the user has heard of."""

    def news(self, finished: Trial) -> Iterator[str]:
        done, base = self._done, self._keys[0]
        if base[0] in done and not self._told[0]:
            self._told[0] = 1
            if trust := of_baseline(done[base[0]].trust):
                yield " ".join(verdict_lines(trust))
        sides = range(1, len(self._keys)) if finished.key in base else self._sides[finished.key]
        for number in sides:
            keys, runs = self._keys[number], self._told[number]
            while runs < len(keys) and keys[runs] in done and base[runs] in done:
                runs += 1
            if runs > self._told[number]:
                self._told[number] = runs
                so_far = self._so_far(base[:runs], keys[:runs])
                yield f"{self._names[number]}, after run {runs} of {len(keys)}: {so_far}"

    def _so_far(self, *sides: Sequence[str]) -> str:
        runs = [[self._done[key].measures[ALL][ALL] for key in keys] for keys in sides]
        if not all("mean_wait" in run for side in runs for run in side):
            return "no job starts on one side"
        waits = (mean([run["mean_wait"] for run in side]) for side in runs)
        text = "replayed mean wait {} -> {}".format(*alike("mean_wait", *waits))
        before, after = (sum(run["shut_out"] + run["cut_short"] for run in side) for side in runs)
        return text + ", with more jobs left undone" * (after > before)
