"""Jobs run alone on an idle cluster under random TRESBillingWeights: what sacct says they held."""

from random import Random

from .lab import EAGER, Json, Rejected, cluster, expand, parse_tres, wait_until
from .placement import hardware, memory, size

LABS = 12
SELECTORS = [
    "cons_tres\nSelectTypeParameters=CR_Core_Memory",
    "cons_tres\nSelectTypeParameters=CR_CPU_Memory",
    "cons_tres\nSelectTypeParameters=CR_Core_Memory",
    "cons_tres\nSelectTypeParameters=CR_Core",
    "linear\nSelectTypeParameters=CR_Memory",
]
TRACKED = (
    "AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:t4,license/matlab\n"
    "GresTypes=gpu\nLicenses=matlab:8,untracked:8\n"
)


def weights(rng: Random) -> str:
    choices = {
        "CPU": ["1", "1.0", "0.5", "2.5", "0.3", "0"],
        "Mem": ["0.25", "0.25G", "0.25G", "1G", "0.001M", "512T", "0.1G"],
        "Node": ["3", "10.5"],
        "GRES/gpu": ["2.0", "8", "20"],
        "GRES/gpu:a100": ["16", "7.5"],
        "GRES/gpu:t4": ["1.5", "4"],
        "License/matlab": ["1.5", "10"],
    }
    odds = {"CPU": 0.85, "Mem": 0.85, "Node": 0.25}
    return (
        ",".join(
            f"{name}={rng.choice(values)}"
            for name, values in choices.items()
            if rng.random() < odds.get(name, 0.55)
        )
        or "CPU=2"
    )


def job(rng: Random, partition: str) -> str:
    gpus = rng.choice(
        [
            "--gres=gpu:1",
            "--gres=gpu:2",
            "--gres=gpu:a100:3",
            "--gres=gpu:t4:1",
            "--gpus=3",
            "--gpus=5",
        ]
    )
    args = rng.choice(
        [size(rng), size(rng), f"-n {rng.randint(1, 4)} {gpus}", f"-c {rng.randint(1, 4)} {gpus}"]
    )
    extras = [
        (0.6, memory(rng)),
        (0.2, "--exclusive"),
        (0.3, rng.choice(["-L matlab", "-L matlab:3", "-L matlab:2,untracked:1"])),
    ]
    return " ".join([f"-p {partition}", args, *(x for odds, x in extras if rng.random() < odds)])


def record(rng: Random, index: int) -> list[Json]:
    selector = SELECTORS[index % len(SELECTORS)]
    partitions = {
        "unweighted": "",
        "megabytes": "CPU=1.0,Mem=0.25,GRES/gpu=2.0",
        "gigabytes": "CPU=1.0,Mem=0.25G,GRES/gpu=2.0",
        **{name: weights(rng) for name in ("p1", "p2", "p3")},
    }
    conf = (
        f"SelectType=select/{selector}\nPriorityType=priority/multifactor\n"
        + ("PriorityFlags=MAX_TRES\n" if index % 2 else "")
        + ("DefMemPerCPU=1000\n" if "Memory" in selector else "")
        + EAGER
        + TRACKED
        + hardware(rng, weighted=False, threads=rng.random() < 0.5)[0]
        + "".join(
            f"PartitionName={name} Nodes=ALL"
            + (f' TRESBillingWeights="{text}"\n' if text else "\n")
            for name, text in partitions.items()
        )
    )
    ran = {}
    with cluster(conf) as slurm:
        for partition in [*partitions, *rng.choices(["p1", "p2", "p3"], k=10)]:
            args = job(rng, partition)
            try:
                job_id = slurm.submit(args)
            except Rejected:
                continue
            if slurm.settle(job_id):
                ran[job_id] = args
            slurm.cancel(job_id)
        sacct = ("sacct", "-nPX", "--noconvert", "-j", ",".join(ran), "-o")
        wait_until(lambda: slurm.run(*sacct, "State").count("CANCELLED") == len(ran))
        # A short job's end can reach the database before its start, which carries the request.
        wait_until(lambda: slurm.run(*sacct, "ReqTRES").count("cpu=") == len(ran))
        rows = slurm.table(*sacct, "JobID,NodeList,ReqTRES,AllocTRES")
    return [
        {
            "conf": conf,
            "jobs": [
                {
                    "args": ran[job_id],
                    "nodes": expand(nodes),
                    "req_tres": parse_tres(requested),
                    "alloc_tres": parse_tres(allocated),
                }
                for job_id, nodes, requested, allocated in rows
            ],
        }
    ]
