"""Account trees and recordings of Slurm, for the tests of priority and fair share."""

import gzip
import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from rota.api import Accounts, Association, Tree
from rota_cli.main import cli

RECORDED = Path(__file__).parents[2] / "benchmarks" / "recordings" / "oracle"
EXAMPLES = Path(__file__).parents[2] / "examples"


def recorded(part):
    """The cases that were recorded from Slurm 26.05, or for decay 22.05, for every seed."""
    release = "22.05" if part == "decay" else "26.05"
    files = sorted(RECORDED.glob(f"{release}*/{part}.json.gz"))
    return [
        case for file in files for case in json.loads(gzip.decompress(file.read_bytes()))["cases"]
    ]


def random_tree(rng, most=25):
    """A tree and each row's own usage, with many ties, zeros and `fairshare=parent`."""

    def shares():
        return rng.choice([None, 0, 1, 1, 1, 2, 3, 40])

    names, entries = ["root"], []
    for n in range(rng.randrange(most)):
        if rng.random() < 0.4:
            entries.append(Association(account=f"a{n}", parent=rng.choice(names), shares=shares()))
            names.append(f"a{n}")
        else:
            entries.append(Association(account=rng.choice(names), user=f"u{n}", shares=shares()))
    tree = Tree(Accounts(entries))
    usage = [rng.choice([0, 0, 600, 600, 1200, 1800, rng.randrange(10**7)]) for _ in tree.parent]
    return tree, np.array(usage, float) * tree.is_user


def chain(depth):
    """Accounts one inside the other, with a user in each."""
    entries = []
    for level in range(depth):
        entries.append(
            Association(account=f"a{level}", parent=f"a{level - 1}" if level else "root")
        )
        entries.append(Association(account=f"a{level}", user=f"u{level}"))
    return Accounts(entries)


def rota(*args, **files):
    """Run the command in this process, in the current folder, with `accounts=TEXT` and the like."""
    for option, text in files.items():
        Path(option).write_text(text)
        args += (f"--{option}", option)
    return CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)


def replayed(workload, *args, **files):
    """A replay's records, by job id."""
    Path("workload.jsonl").write_text("".join(json.dumps(job) + "\n" for job in workload))
    result = rota("replay", "workload.jsonl", "--json", "--jobs", "jobs.jsonl", *args, **files)
    assert result.exit_code == 0, result.stderr
    records = map(json.loads, Path("jobs.jsonl").read_text().splitlines())
    return {int(record["id"]): record for record in records}
