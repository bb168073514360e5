"""The life of srun's steps in the controller."""

from typing import TYPE_CHECKING

from rota.model.dispatch import StepEnded
from rota_live.running.state import Run, Step, step_record

if TYPE_CHECKING:
    from rota_live.running.runner import Runner

KEPT = 20
"""How many ended steps stay with a job, whose state is journalled whole at each change."""


class Steps:
    def __init__(self, runner: "Runner") -> None:
        self._runner = runner

    def add(self, run: Run, step: Step) -> None:
        step.waiting = [part.node for part in step.parts]
        run.steps.append(step)
        run.next_step = step.number + 1
        ended = [old for old in run.steps if old.end is not None]
        if len(ended) > KEPT:
            oldest = min(ended, key=lambda old: old.end or 0)
            run.steps.remove(oldest)
            controller = self._runner.controller
            record, _ = controller.records(controller.engine.jobs[run.job])
            controller.archive.add(record, [step_record(run, oldest)])
        self._runner.changed(run)

    def kill(self, run: Run, step: Step, *, at_once: bool = False) -> None:
        step.killed = True
        self._runner.changed(run)
        self._runner.send(
            {
                "kind": "kill",
                **run.address(list(step.waiting)),
                "step": step.number,
                "grace": 0,
                "cause": "",
                "at_once": at_once,
            }
        )

    def catch_up(self, run: Run) -> None:
        """Orders and frames may have been lost."""
        for step in run.steps:
            if step.killed and step.waiting:
                self.kill(run, step)
        self._runner.clients.nudge(run.job, after_break=True)

    def ended(self, run: Run, report: StepEnded) -> None:
        step = run.step(report["step"])
        for node in report["nodes"]:
            if step and node in step.waiting:
                step.add(node, report["outcome"])
                self._settle(run, step, self._runner.controller.now - int(report["age"]))

    def lose(self, run: Run, nodes: list[str], when: int) -> None:
        """The job is gone from these nodes, so whatever they have not reported is too."""
        for step in run.steps:
            if not set(nodes).isdisjoint(step.waiting):
                step.waiting = [node for node in step.waiting if node not in nodes]
                step.killed = True
                if step.outcome:
                    step.outcome["state"] = "CANCELLED"
                if not step.waiting:
                    step.end = max(when, step.start)

    def _settle(self, run: Run, step: Step, when: int) -> None:
        self._runner.changed(run)
        if step.waiting or not (outcome := step.outcome):
            return
        step.end = max(when, step.start)
        if step.client == run.client:
            failed = outcome["exit_code"] or outcome["signal"]
            state = outcome["state"]
            if state == "CANCELLED":
                state = "FAILED" if failed else "COMPLETED"
            self._runner.finish(run, state, outcome["exit_code"], outcome["signal"])
