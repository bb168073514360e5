"""One queue of pending jobs, seen through sprio under many priority settings."""

import re
import time
from random import Random

from .billing import TRACKED
from .lab import NO_DECAY, Cluster, Json, Rejected, cluster, parse_tres, wait_until
from .placement import hardware, memory, size

LABS = 6
USERS = {"daemon": "ann", "games": "bob", "mail": "cat", "news": "dan"}  # Unix name: name in cases
MEMBERS = {"physics": ["daemon", "games"], "theory": ["mail"], "biology": ["news", "daemon"]}
FACTORS = {
    "age": "a",
    "assoc": "b",
    "fairshare": "f",
    "job_size": "j",
    "partition": "p",
    "qos": "q",
    "tres": "t",
}  # sprio's format letters
NO_NORMAL = [
    "NO_NORMAL_ALL",
    "NO_NORMAL_ASSOC",
    "NO_NORMAL_PART",
    "NO_NORMAL_QOS",
    "NO_NORMAL_TRES",
]


def site(rng: Random, index: int) -> str:
    """Every partition is DOWN, so that jobs are accepted and stay pending."""
    nodes, count = hardware(rng, weighted=False, threads=index % 2 == 1)
    default = rng.choice(["DefMemPerCPU=1000", "DefMemPerCPU=750", "DefMemPerNode=2000"])
    return (
        f"SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\n{default}\n"
        f"AccountingStorageEnforce=associations,qos\n{TRACKED}{nodes}"
        "PartitionName=DEFAULT State=DOWN\n"
        "PartitionName=main Nodes=ALL Default=YES MaxTime=480 DefaultTime=30\n"
        f"PartitionName=long Nodes=ALL Priority={rng.randint(2, 9)}\n"
        f"PartitionName=fast Nodes=n[1-{count - 2}] MaxTime=240 "
        f"PriorityJobFactor={rng.choice([0, 5, 12, 30])}\n"
        f"PartitionName=tier Nodes=n[2-{count}] PriorityTier=20 "
        f"PriorityJobFactor={rng.randint(1, 4)}\n"
    )


def accounts(rng: Random) -> str:
    def options() -> str:
        priority = f":Priority={rng.randint(1, 50)}" if rng.random() < 0.55 else ""
        return f":Fairshare={rng.choice([1, 3, 10, 40, 100, 'parent'])}{priority}"

    def users(account: str) -> str:
        return f"Parent - '{account}'\n" + "".join(
            f"User - '{user}'{options()}\n" for user in MEMBERS[account]
        )

    qos = ":QOS='high,low,normal'"
    return (
        "Cluster - 'lab'\nParent - 'root'\n"
        f"Account - 'biology'{options()}{qos}\nAccount - 'physics'{options()}{qos}\n"
        f"{users('biology')}{users('physics')}Account - 'theory'{options()}\n{users('theory')}"
    )


def job(rng: Random) -> tuple[str, str]:
    account = rng.choice(list(MEMBERS))
    partitions = rng.sample(["main", "long", "fast", "tier"], rng.choice([1, 1, 1, 1, 2, 3]))
    extras = [
        (0.8, f"-p {','.join(partitions)}"),
        (0.5, f"-q {rng.choice(['high', 'low'])}"),
        (0.6, f"-t {rng.choice([1, 2, 10, 45, 240])}"),
        (0.5, memory(rng)),
        (0.2, rng.choice(["--gres=gpu:1", "--gres=gpu:a100:2", "--gres=gpu:t4:1"])),
        (0.2, f"-L matlab:{rng.randint(1, 4)}"),
        (0.1, "--exclusive"),
        (0.3, f"--nice={rng.choice([-500, 7, 100, 2500, 10**7])}"),
    ]
    args = [f"-A {account}", size(rng), *(x for odds, x in extras if rng.random() < odds)]
    return rng.choice(MEMBERS[account]), " ".join(args)


def policy(rng: Random, variant: int) -> str:
    flags = [
        rng.choice(["", "", "NO_FAIR_TREE"]),
        "SMALL_RELATIVE_TO_TIME" if variant % 4 > 1 else "",
        NO_NORMAL[variant // 3 % 5] if variant % 3 == 2 else "",
    ]
    lines = [
        "PriorityType=priority/multifactor",
        NO_DECAY.strip(),
        f"PriorityMaxAge={rng.choice(['1', '1', '2', '1:00:00', '7-0'])}",
        f"PriorityFavorSmall={'YES' if variant % 2 else 'NO'}",
    ]
    if any(flags):
        lines.append(f"PriorityFlags={','.join(filter(None, flags))}")
    if flags[0] and rng.random() < 0.4:
        lines.append("FairShareDampeningFactor=3")
    lines += [
        f"PriorityWeight{name}={rng.choice([100, 1000, 8000, 25000, 1000000])}"
        for name in ("Age", "Assoc", "Fairshare", "JobSize", "Partition", "QOS")
        if rng.random() < 0.85
    ]
    if rng.random() < 0.7:
        lines.append(
            "PriorityWeightTRES="
            + rng.choice(
                [
                    "CPU=1000,Mem=2000,GRES/gpu=3000",
                    "CPU=50000,Node=700,License/matlab=900",
                    "Mem=10,GRES/gpu=100,GRES/gpu:a100=4000",
                    "CPU=-300,Mem=1500",
                ]
            )
        )
    return "\n".join(lines) + "\n"


def component(name: str, cell: str) -> float | dict[str, float] | str:
    if name == "tres":
        return {tres: float(value) for tres, value in re.findall(r"([^,=]+)=([^,]+)", cell)}
    return cell if "nan" in cell or "inf" in cell else float(cell) if "." in cell else int(cell)


def observe(
    slurm: Cluster, queue: dict[str, tuple[str, str]], at: int | None, multifactor: bool = True
) -> list[Json]:
    """Each job's priority as calculated at time `at`, or on submission if that is None."""
    letters = "".join(FACTORS.values())
    layout = "|".join(
        f"%{width}{letter}"
        for letter in "irY" + letters.upper() + letters
        for width in [200 if letter in "tT" else 20]
    )
    rows = slurm.table("sprio", "-h", "-o", layout) if multifactor else []
    shown = slurm.run("env", "SLURM_TIME_FORMAT=%s", "scontrol", "-o", "show", "jobs")
    jobs = []
    for job_id, (user, args) in queue.items():
        fields = dict(re.findall(r"(\S+?)=(\S*)", re.findall(f"JobId={job_id} .*", shown)[0]))
        assert fields["JobState"] == "PENDING"
        jobs.append(
            {
                "job_id": int(job_id),
                "user": USERS[user],
                "args": args,
                "age": at - int(fields["AccrueTime"]) if at else 0,
                "req_tres": parse_tres(fields.get("ReqTRES") or fields["TRES"]),
                "priority": int(fields["Priority"]),
                "sprio": {
                    row[1]: {
                        "priority": int(row[2]),
                        "weighted": [
                            component(*pair) for pair in zip(FACTORS, row[3:], strict=False)
                        ],
                        "normalized": [
                            component(*pair)
                            for pair in zip(FACTORS, row[3 + len(FACTORS) :], strict=False)
                        ],
                    }
                    for row in rows
                    if row[0] == job_id
                },
            }
        )
    return jobs


def enqueue(slurm: Cluster, rng: Random, longest_pause: int) -> dict[str, tuple[str, str]]:
    queue: dict[str, tuple[str, str]] = {}
    for _ in range(100):
        user, args = job(rng)
        try:
            queue[slurm.submit(f"--uid={user} {args}")] = user, args
        except Rejected:
            continue
        if len(queue) == 11:
            return queue
        time.sleep(rng.uniform(0, longest_pause))
    raise RuntimeError("nearly every job was rejected")


def record(rng: Random, index: int) -> list[Json]:
    fixed = site(rng, index)
    qos = {
        "normal": rng.choice([0, 10]),
        "low": rng.randint(1, 9),
        "high": rng.randint(20, 900),
        "unused": rng.choice([0, 1000]),
    }
    usage = [
        (account, user, int(10 ** rng.uniform(4, 6)))
        for account, users in MEMBERS.items()
        for user in users
    ]
    conf = "PriorityType=priority/basic\n" + fixed
    with cluster(conf) as slurm:
        slurm.run("sacctmgr", "-i", "add", "qos", "low,high,unused")
        for name, priority in qos.items():
            slurm.lab.call("sacctmgr", "-i", "modify", "qos", name, "set", f"Priority={priority}")
        dump = re.sub("|".join(USERS), lambda m: USERS[m[0]], slurm.load_accounts(accounts(rng)))
        queue = enqueue(slurm, rng, 0)
        seen = [("submission", conf, observe(slurm, queue, None, multifactor=False))]
        slurm.cancel(*queue)

        conf = policy(rng, index * 7) + fixed
        at = slurm.recalculate(conf, usage)
        queue = enqueue(slurm, rng, 10)
        seen.append(("submission", conf, observe(slurm, queue, None)))
        wait_until(lambda: "N/A" not in slurm.run("squeue", "-hO", "AccrueTime"))
        assert slurm.calculated_at() == at, "priorities were recalculated meanwhile"
        for variant in range(index * 7 + 1, index * 7 + 7):
            conf = policy(rng, variant) + fixed
            seen.append(("recalculation", conf, observe(slurm, queue, slurm.recalculate(conf))))
    return [
        {
            "when": when,
            "conf": conf,
            "accounts": dump,
            "qos_priority": qos,
            "usage": [(account, USERS[user], raw) for account, user, raw in usage],
            "factors": list(FACTORS),
            "jobs": jobs,
        }
        for when, conf, jobs in seen
    ]
