"""File name patterns, such as `slurm-%j.out`."""

import os
import re
from collections.abc import Callable, Mapping

from rota.api import Job
from rota_live.stored.submission import Details

NO_ARRAY_TASK = 4294967294
"""What Slurm puts for %a in the script of a job that is not part of an array. Steps get 0."""
MAX_PATH = 4096
_FIELD = re.compile(r"%([0-9]{0,9})(.)", re.DOTALL)


def sluid(job: Job) -> str:
    """What stands for Slurm's SLUID, which is new for each attempt too."""
    return f"{job.id}-{job.attempt}"


def _task(job: Job, step: str | int) -> int:
    return job.array_task or (NO_ARRAY_TASK if job.array_task is None and step == "batch" else 0)


_VALUES: dict[str, Callable[[Job, str | int], str | int]] = {
    "%": lambda job, step: "%",
    "A": lambda job, step: job.array_id or job.id,
    "a": _task,
    "b": lambda job, step: _task(job, step) % 10,
    "J": lambda job, step: job.id,
    "j": lambda job, step: job.id,
    "r": lambda job, step: job.attempt,
    "S": lambda job, step: sluid(job),
    "s": lambda job, step: step,
    "u": lambda job, step: job.user,
    "x": lambda job, step: job.name,
}


def expand(pattern: str, job: Job, where: Mapping[str, str | int]) -> str:
    """`where` gives those of s, t, n and N that are known. A backslash turns expansion off."""
    if "\\" in pattern:
        return re.sub(r"\\(.?)", r"\1", pattern)
    step = where.get("s", "batch")

    def value(match: re.Match[str]) -> str:
        width, letter = match.groups()
        found = _VALUES[letter](job, step) if letter in _VALUES else where.get(letter, match[0])
        if isinstance(found, int):
            found = str(found).zfill(min(int(width), 10) if width else 0)
        return f"{found}.{step}" if letter == "J" and step != "batch" else found

    # No file has a path as long as that, and each task of an array would carry it.
    return _FIELD.sub(value, pattern)[:MAX_PATH]


def names_each_task(pattern: str) -> bool:
    return "\\" not in pattern and any(letter == "t" for _, letter in _FIELD.findall(pattern))


def output_paths(job: Job, details: Details, node: str | None = None) -> tuple[str, str, str]:
    """A batch script's input, output and error files. Without a node, %N stays as it is."""
    where: dict[str, str | int] = {"t": 0, "n": 0} | ({"N": node} if node else {})

    def path(pattern: str) -> str:
        if pattern.lower() == "none":
            return os.devnull
        return os.path.join(details.work_dir, expand(pattern, job, where))

    output = path(details.stdout or ("slurm-%A_%a.out" if job.array_id else "slurm-%j.out"))
    return path(details.stdin or "none"), output, path(details.stderr) if details.stderr else output
