"""What the checks share: running the `rota` that is first on PATH and reading its output."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

BENCHMARKS = Path(__file__).resolve().parents[1]
RECORDINGS = BENCHMARKS / "recordings"
LAB = BENCHMARKS / "slurm-lab"
CONF = BENCHMARKS.parent / "tests" / "system" / "conformance" / "site.conf"

Record = dict[str, Any]


class Failure(Exception):
    """A command failed, or its answer is not the expected one."""


class Result(NamedTuple):
    output: str
    cpu_seconds: float
    peak_mb: float


def command_line(docstring: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def run(*command: object, cwd: Path | None = None) -> Result:
    """Run a command to its end, in UTC. CPU time includes the children it waited for."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        try:
            child = subprocess.Popen(
                words, cwd=cwd, stdout=out, stderr=err, env={**os.environ, "TZ": "UTC"}
            )
        except FileNotFoundError:
            raise Failure(f"{words[0]} is not on PATH") from None
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if child.returncode:
            said = err.read().strip().splitlines() or ["no message"]
            raise Failure(f"{' '.join(words[:2])} exited with {child.returncode}: {said[-1]}")
        return Result(out.read(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def replay(history: Path, *options: object, cwd: Path | None = None) -> dict[str, Record]:
    """Replay a history and return its job records by id."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "jobs.jsonl")
        run("rota", "replay", history, *options, "--jobs", out, cwd=cwd)
        with out.open() as lines:
            return {str(job["id"]): job for job in map(json.loads, lines)}


def summarise(at_least: int, *args: object) -> tuple[Record, Result]:
    """Replay, and return the summary and the cost. At least so many jobs have to run."""
    result = run("rota", "replay", *args, "--json")
    summary = json.loads(result.output)
    if summary["jobs"] < at_least:
        raise Failure(f"{args[0]}: only {summary['jobs']} jobs ran, expected at least {at_least}")
    return summary, result


def allowed_mb(jobs: int) -> float:
    """A replay's peak memory may be 150 MB plus 1 kB a job."""
    return 150 + jobs / 1000


def yardstick(trace: Path) -> Result:
    return run(sys.executable, Path(__file__).with_name("easy_reference.py"), trace, "easy")


def finish(main: Callable[[], tuple[bool, str]]) -> None:
    """Run a check, print its figure last, and exit 0 only if it holds."""
    try:
        holds, figure = main()
    except Failure as failure:
        holds, figure = False, str(failure)
    print(figure)
    sys.exit(0 if holds else 1)
