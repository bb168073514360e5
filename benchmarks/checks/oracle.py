#!/usr/bin/env python3
"""Compare rota with the recordings of real Slurm in benchmarks/recordings/oracle.

Usage: oracle.py [PART...] [--cases FOLDER] [--only CASE_ID]
Parts: fairshare priority decay billing placement (default: all, as Slurm 26.05 computes them)

A case counts only if all of it agrees, and its first difference is printed. Every case has to
agree, except in placement, where 80% of the sequences do.
"""

import gzip
import json
import math
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import RECORDINGS, Failure, Record, command_line, finish, replay, run

SHARE_KEYS = {
    "RawShares": "raw_shares",
    "NormShares": "norm_shares",
    "RawUsage": "raw_usage",
    "NormUsage": "norm_usage",
    "EffectvUsage": "effective_usage",
    "FairShare": "fair_share",
    "LevelFS": "level_fs",
}
CALC_PERIOD = 300
FOREVER = 1_000_000


def expect(what: str, got: Any, want: Any, within: float = 0) -> None:
    numbers = all(isinstance(value, int | float) for value in (got, want))
    if not (math.isclose(got, want, abs_tol=within, rel_tol=0) if numbers else got == want):
        raise Failure(f"{what}: got {got}, Slurm has {want}")


def nonzero(amounts: Record | None) -> Record:
    return {name: amount for name, amount in (amounts or {}).items() if amount}


def site(case: Record, conf: str, folder: Path) -> list[str]:
    """Write a case's files as a site would export them; return the options that name them."""
    if "SelectType=" not in conf:
        conf += "SelectType=select/linear\n"  # the default of the recorded version
    files = {"-f": ("slurm.conf", conf)}
    if "accounts" in case:
        files["--accounts"] = ("accounts.cfg", case["accounts"])
    if "usage" in case:
        rows = "".join(f"{account}|{user}|{raw}\n" for account, user, raw in case["usage"])
        files["--usage"] = ("sshare.txt", "Account|User|RawUsage\n" + rows)
    for key, column in (("qos_priority", "Priority"), ("qos_usage_factor", "UsageFactor")):
        if key in case:
            rows = "".join(f"{name}|{value}\n" for name, value in case[key].items())
            files["--qos"] = ("qos.txt", f"Name|{column}\n{rows}")
    for name, text in files.values():
        (folder / name).write_text(text)
    return [word for option, (name, _) in files.items() for word in (option, name)]


def play(case: Record, jobs: list[Record], folder: Path, *options: object) -> dict[str, Record]:
    workload = folder / "workload.jsonl"
    workload.write_text("".join(json.dumps(job) + "\n" for job in jobs))
    return replay(workload, *site(case, case["conf"], folder), *options, cwd=folder)


def by_association(text: str) -> dict[tuple[str, str | None], Record]:
    return {(row["account"], row["user"]): row for row in json.loads(text)}


def fairshare(case: Record, folder: Path) -> None:
    for recorded in case["runs"]:
        options = site(case, recorded["conf"], folder)
        got = by_association(run("rota", "shares", *options, "--json", cwd=folder).output)
        # Slurm breaks these ties by x87 rounding error, which rota does not imitate.
        loose = case["style"] == "proportional" and recorded["algorithm"] == "fair_tree"
        for account, user, *values in recorded["sshare"]:
            if (account, user) == ("root", None):
                continue
            for column, want in zip(recorded["columns"][2:], values, strict=False):
                if want is not None and not (loose and column == "FairShare"):
                    what = f"{recorded['algorithm']} {account}/{user} {column}"
                    expect(what, got[account, user][SHARE_KEYS[column]], want, 1.01e-6)


def priority(case: Record, folder: Path) -> None:
    now = CALC_PERIOD if case["when"] == "recalculation" else 0
    workload = [
        {
            "id": job["job_id"],
            "at": now - job["age"],
            "user": job["user"],
            "args": job["args"],
            "runtime": 1,
        }
        for job in case["jobs"]
    ]
    if "priority/multifactor" not in case["conf"]:
        # priority/basic counts submissions, so stand in for those that Slurm refused.
        known = {job["id"]: job for job in workload}
        workload = [known.get(n, workload[0]) | {"id": n} for n in range(1, max(known) + 1)]
    got = play(case, workload, folder, "--until", now)
    for job in case["jobs"]:
        record, name = got[str(job["job_id"])], f"job {job['job_id']} ({job['args']})"
        for partition, sprio in job["sprio"].items():
            ours, where = record["factors"][partition], f"{name} in {partition}"
            for factor, want in zip(case["factors"], sprio["weighted"], strict=False):
                if factor == "tres":
                    for tres in sorted({*want, *ours["tres"]}):
                        amount = ours["tres"].get(tres, 0)
                        expect(f"{where}, {tres}", amount, want.get(tres, 0), 0.501)
                else:
                    expect(f"{where}, {factor}", ours[factor], want, 0.501)
            expect(f"{where}, priority", ours["priority"], sprio["priority"])
        expect(f"{name} priority", record["priority"], job["priority"])


def decay(case: Record, folder: Path) -> None:
    workload = [
        {"at": job["start"], "user": job["user"], "args": job["args"]}
        | {"runtime": (job["end"] or FOREVER) - job["start"]}
        for job in case["jobs"]
    ]
    for sample in case["samples"]:
        play(case, workload, folder, "--until", sample["at"], "--shares", "shares.json")
        got = by_association((folder / "shares.json").read_text())
        for account, want in sample["raw_usage"].items():
            usage = got[account, None]["raw_usage"]
            expect(f"usage of {account} at {sample['at']} s", usage, want, max(1, want * 1e-6))


def billing(case: Record, folder: Path) -> None:
    """Each job runs twice, the second time pinned to Slurm's nodes, to keep placement apart."""
    both = [
        args
        for job in case["jobs"]
        for args in (job["args"], f"{job['args']} -w {','.join(job['nodes'])}")
    ]
    workload = [
        {"id": n, "at": 10 * n, "user": "root", "args": args, "runtime": 5}
        for n, args in enumerate(both, 1)
    ]
    got = play(case, workload, folder)
    for n, job in enumerate(case["jobs"]):
        free, pinned = got[str(2 * n + 1)], got[str(2 * n + 2)]
        expect(f"({job['args']}) req_tres", nonzero(free["req_tres"]), job["req_tres"])
        ran = free if [node["name"] for node in free["nodes"]] == job["nodes"] else pinned
        expect(f"({job['args']}) alloc_tres", nonzero(ran["alloc_tres"]), job["alloc_tres"])


def placement(case: Record, folder: Path) -> None:
    """Steps are 10 s apart. A job that does not start within 5 s is cancelled."""
    steps = [(10 * n, step) for n, step in enumerate(case["steps"], 1)]
    ends = {step["end"]: at for at, step in steps if "end" in step}
    submitted = [(at, step) for at, step in steps if "job" in step]
    workload = [
        {"id": step["job"], "at": at, "user": "root", "args": step["args"], "patience": 5}
        | {"runtime": ends.get(step["job"], FOREVER) - at}
        for at, step in submitted
    ]
    got = play(case, workload, folder, "--until", steps[-1][0] + 9)
    for _, step in submitted:
        record, name = got[str(step["job"])], f"job {step['job']} ({step['args']})"
        state = "pending" if record["start"] is None else "running"
        expect(name, "rejected" if record["state"] == "REJECTED" else state, step["state"])
        if step["state"] == "pending":
            expect(f"{name} reason", record["reason"], step["reason"])
        elif step["state"] == "running":
            nodes = record["nodes"]
            expect(f"{name} nodes", [node["name"] for node in nodes], step["nodes"])
            for key in ("cpus", "tasks", "mem"):
                expect(f"{name} {key}", [node[key] for node in nodes], step[key])
            if "gpus" in step:
                expect(f"{name} gpus", [nonzero(node["gpus"]) for node in nodes], step["gpus"])


Check = Callable[[Record, Path], None]
PARTS: dict[str, tuple[Check, float]] = {
    "fairshare": (fairshare, 1),
    "priority": (priority, 1),
    "decay": (decay, 1),
    "billing": (billing, 1),
    "placement": (placement, 0.8),
}


def agrees(check: Check, case: Record) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        try:
            check(case, Path(folder))
        except Failure as failure:
            print(f"{case['id']}: {failure}")
        except (LookupError, TypeError, ValueError, OSError) as error:
            print(f"{case['id']}: output is not as docs/replay.md describes: {error!r}")
        else:
            return True
    return False


def recorded(folder: Path, part: str) -> list[Record]:
    file = next(folder.glob(f"{part}.json*"), None)
    if file is None and part == "decay":  # It was recorded only on 22.05.
        file = RECORDINGS / "oracle" / "22.05" / "decay.json.gz"
    if file is None:
        raise Failure(f"{folder} has no {part}.json or {part}.json.gz")
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as text:
        return json.load(text)["cases"]


def main() -> tuple[bool, str]:
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--cases", type=Path, default=RECORDINGS / "oracle" / "26.05")
    parser.add_argument("--only")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    verdicts, figures = [], []
    for part in args.parts:
        check, needed = PARTS[part]
        cases = [case for case in recorded(args.cases, part) if args.only in (None, case["id"])]
        if cases:
            with ThreadPoolExecutor(2) as pool:
                good = sum(pool.map(agrees, [check] * len(cases), cases))
            verdicts.append(good >= needed * len(cases))
            figures.append(f"{part} {good}/{len(cases)}")
    agreed = ", ".join(figures) or "no case"
    return bool(verdicts) and all(verdicts), f"agree with Slurm: {agreed}"


if __name__ == "__main__":
    finish(main)
