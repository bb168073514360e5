"""A small site with an account tree, and jobs played on it."""

import json

from rota_replay import replay

CONF = """\
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerType=sched/greedy
PriorityCalcPeriod=1
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=limits,qos
NodeName=n[1-4] CPUs=8 RealMemory=16000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES TRESBillingWeights=CPU=2
PartitionName=capped Nodes=ALL QOS=part
"""
TREE = (
    ("root", "", ""),
    ("science", "", "root"),
    ("physics", "", "science"),
    ("biology", "", "science"),
    ("science", "dee", ""),
    ("physics", "ann", ""),
    ("physics", "bob", ""),
    ("biology", "cy", ""),
)
QOS = ("normal", "high", "part")


def _table(rows, extras):
    """`extras` has more columns, as `Column=value` words, by the row's name."""
    for name, row in rows.items():
        row |= dict(word.split("=", 1) for word in extras.get(name, "").split())
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows.values())]
    return "".join("|".join(line) + "\n" for line in lines)


def write_site(folder, **limits):
    """Limits are given by the name of an account, a user or a QOS."""
    associations = {
        user or account: {"Account": account, "User": user, "ParentName": parent}
        for account, user, parent in TREE
    }
    associations["root"]["QOS"] = "normal,high"
    files = {
        "conf": CONF,
        "accounts": _table(associations, limits),
        "qos": _table({name: {"Name": name, "Priority": "0"} for name in QOS}, limits),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return {name: folder / name for name in files}


def play(folder, jobs, settings=(), until=None, without=(), **limits):
    """Each job is `"USER OPTIONS"`, or that with its submission time and its run time."""
    lines = []
    for job in jobs:
        text, at, runtime = (job, 0, 100) if isinstance(job, str) else job
        user, _, args = text.partition(" ")
        lines.append(json.dumps({"at": at, "user": user, "args": args, "runtime": runtime}))
    (folder / "jobs.jsonl").write_text("\n".join(lines))
    files = {k: path for k, path in write_site(folder, **limits).items() if k not in without}
    return list(replay(folder / "jobs.jsonl", settings=settings, until=until, **files).jobs())
