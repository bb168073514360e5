"""Placements and allocations that real Slurm 26.05 made."""

import pytest

from rota.api import allocated_tres
from rota.engine import events
from rota.errors import Refused
from support.priority import recorded
from support.select import Bench

DIFFERENT = {
    "placement-2-39": "under CR_LLN, Slurm split `-N 2 -n 5` more evenly",
    "placement-11-23": "under CR_LLN, Slurm miscounted and held `-n 9`",
    "placement-11-18": "both refuse `--gpus` on too few nodes under select/linear, in other words",
    "placement-11-24": "Slurm let required nodes mix the choices of `[a|b]`",
}


def cases(kind):
    for case in recorded(kind):
        why = DIFFERENT.get(case["id"])
        marks = [pytest.mark.xfail(reason=why, strict=True)] if why else []
        yield pytest.param(case, id=case["id"], marks=marks)


@pytest.mark.parametrize("case", list(cases("placement")))
def test_sequence(case):
    bench, jobs = Bench(case["conf"]), {}
    for step in case["steps"]:
        bench.wait(10)
        if "end" in step:
            bench.end(jobs[step["end"]])
        elif step["state"] == "rejected":
            with pytest.raises(Refused) as refused:
                bench.submit(step["args"])
            *before, last = step["message"].splitlines()
            if last.startswith("Batch job submission failed: "):
                assert last.endswith(refused.value.message), step
                assert all(line in refused.value.detail for line in before if "satisfied" in line)
        else:
            job = jobs[step["job"]] = bench.submit(step["args"])
            bench.wait(4)
            assert outcome(bench, job) == expected(step), step["args"]
            if job.state == "PENDING":
                bench.send(events.Cancel(job.id))


def outcome(bench, job):
    if (got := job.placement) is None:
        return bench.engine.wait_of(job).reason
    gpus = [{name.removeprefix("gpu:"): n for name, n in each.items()} for each in got.gres]
    memory = list(got.memory) or [0] * len(got.nodes)
    return [bench.nodes(job), list(got.cpus), list(got.tasks), memory, gpus]


def expected(step):
    if step["state"] == "pending":
        return step["reason"]
    return [step["nodes"], step["cpus"], step["tasks"], step["mem"], step.get("gpus", [])]


@pytest.mark.parametrize("case", list(cases("billing")))
def test_requested_and_allocated_tres(case):
    bench = Bench(case["conf"])
    for seen in case["jobs"]:
        job = bench.submit(seen["args"])
        bench.wait(4)
        held = allocated_tres(job.shape, job.placement, bench.site.cluster)
        for ours, theirs in ((job.shape.tres, "req_tres"), (held, "alloc_tres")):
            wanted = {name: n for name, n in seen[theirs].items() if name != "billing"}
            assert ours == wanted, seen["args"]
        bench.end(job)
