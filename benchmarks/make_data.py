"""Make the folder that `--data` names, from your own clones or downloads of the public sources.

    python benchmarks/make_data.py FOLDER [--traces FOLDER...] [--production CLONE] [--week CLONE]

It fetches nothing, and each part can be made alone. README.md has the sources and their terms.
"""

import argparse
import csv
import gzip
import json
import shutil
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("checks")))
from data import SOURCES, TRACES, WEEK

MONTHS = [datetime(2019 + n // 12, 1 + n % 12, 1, tzinfo=UTC) for n in range(3, 16)]
COLUMNS = (
    "JobID|Partition|Submit|Start|End|ElapsedRaw|TimelimitRaw|State|ReqCPUS|NCPUS|NNodes|Priority"
)
GUESSED_CONF = """\
# A guess, since the site's own file is not public. The history peaks at 164 nodes of 40 cores and
# gives the time limits. The weights, and that every partition has every node, are assumed.
ClusterName=production
SchedulerType=sched/backfill
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
PriorityType=priority/multifactor
PriorityWeightAge=10000
PriorityMaxAge=7-0
NodeName=node[001-164] Sockets=2 CoresPerSocket=20 RealMemory=192000
PartitionName=DEFAULT Nodes=ALL
PartitionName=defq Default=YES MaxTime=14-0
PartitionName=short MaxTime=1-0
PartitionName=tiny MaxTime=8:00:00
"""


def write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def traces(sources: list[Path], out: Path) -> None:
    found = {path.name: path for source in sources for path in source.rglob("*.swf.gz")}
    if not found.keys() & TRACES.values():
        raise FileNotFoundError(None, None, f"any of {', '.join(TRACES.values())}")
    (out / "traces").mkdir(parents=True, exist_ok=True)
    for name in TRACES.values():
        if (out / "traces" / name).exists():
            continue
        if name in found:
            shutil.copyfile(found[name], out / "traces" / name)
        else:
            print(f"{name} was not found, so it is left out")


def production(clone: Path, out: Path) -> None:
    """In sacct's columns. A month has every job that overlaps it."""
    jobs = []
    for letter in "abcdefghij":
        for row in csv.DictReader((clone / f"xa{letter}").read_text().splitlines()):
            submit, wait, run = (int(row[key]) for key in ("SubmitTime", "WaitTime", "RunTime"))
            times = submit, submit + wait, submit + wait + run
            moments = [datetime.fromtimestamp(time, UTC) for time in times]
            rest = ("RunTime", "Timelimit", "State", "ReqCPUS", "NCPUS", "NNodes", "Priority")
            cells = [row["JobID"], row["Partition"], *(f"{moment:%FT%T}" for moment in moments)]
            if wait >= 0:
                jobs.append((moments[0], moments[2], "|".join([*cells, *map(row.get, rest)])))
    for first, last in pairwise(MONTHS):
        lines = [line for submit, end, line in jobs if submit < last and end > first]
        write(out / "production" / f"{first:%Y-%m}.psv.gz", [COLUMNS, *lines])
    write(out / "production" / "slurm.conf", GUESSED_CONF.splitlines())


def submission(number: int, event: str) -> str:
    """From `-dt AT -e KIND | -sim-walltime RUNTIME --uid=USER -J NAME OPTIONS... SCRIPT`."""
    _, at, _, _, _, _, runtime, user, _, _, *options, _ = event.split()
    job = {"id": number, "at": int(float(at)), "user": user.removeprefix("--uid=")}
    return json.dumps(job | {"args": " ".join(options), "runtime": int(float(runtime))})


def tables(script: str) -> tuple[list[str], list[str]]:
    """The associations and QOS that a script of sacctmgr's commands sets up."""
    entities: dict[str, dict[str, dict[str, str]]] = {}
    for line in script.lower().splitlines():
        if line.startswith(("add ", "modify ")):
            pairs = dict(word.split("=") for word in line.split() if "=" in word)
            entities.setdefault(line.split()[1], {}).setdefault(pairs["name"], {}).update(pairs)
    [(cluster, root)] = entities["cluster"].items()
    rows = [("root", "", "", root)]
    rows += [(name, "", "root", pairs) for name, pairs in entities["account"].items()]
    for name, pairs in entities["user"].items():
        rows.append((pairs.get("account", pairs["defaultaccount"]), name, "", pairs))
    associations = ["Cluster|Account|User|ParentName|Share|QOS|MaxSubmit"]
    for *names, pairs in rows:
        values = pairs.get("fairshare", "1"), pairs.get("qos", ""), pairs.get("maxsubmitjobs", "")
        associations.append("|".join((cluster, *names, *values)))
    keys = "name", "priority", "maxsubmitjobsperuser"
    qos = ["|".join(pairs[key] for key in keys) for pairs in entities["qos"].values()]
    return associations, ["Name|Priority|MaxSubmitPU", *qos]


def week(clone: Path, out: Path) -> None:
    site = clone / "tutorials" / "medium_cluster"
    events = (site / "job_traces" / "workload_week.events").read_text().splitlines()
    write(out / WEEK["jobs"], (submission(n, event) for n, event in enumerate(events, 1)))
    associations, qos = tables((site / "etc" / "sacctmgr.script").read_text())
    write(out / WEEK["accounts"], associations)
    write(out / WEEK["qos"], qos)
    for name in ("slurm.conf", "gres.conf", "topology.conf"):
        write((out / WEEK["conf"]).with_name(name), (site / "etc" / name).read_text().splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--traces", type=Path, nargs="+", metavar="FOLDER", help=SOURCES["traces"])
    parser.add_argument("--production", type=Path, metavar="CLONE", help=SOURCES["production"])
    parser.add_argument("--week", type=Path, metavar="CLONE", help=SOURCES["week"])
    given = vars(parser.parse_args())
    parts = [part for part in (traces, production, week) if given[part.__name__]]
    if not parts:
        parser.error("name at least one source")
    for part in parts:
        name = part.__name__
        try:
            part(given[name], given["folder"])
        except FileNotFoundError as error:
            sys.exit(f"--{name}: cannot find {error.filename}\nIt takes {SOURCES[name]}")
        print(f"{name}: made in {given['folder']}")


if __name__ == "__main__":
    main()
