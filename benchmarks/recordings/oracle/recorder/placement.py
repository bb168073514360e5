"""Sequences of submissions on mixed hardware: where each job lands, or why it does not."""

import re
from random import Random

from .lab import EAGER, Cluster, Json, Rejected, cluster, expand, wait_until

LABS = 24
SELECTORS = [
    ("linear", ""),
    ("cons_tres", "CR_CPU"),
    ("cons_tres", "CR_Core_Memory"),
    ("cons_tres", "CR_Core_Memory,CR_LLN"),
    ("cons_tres", "CR_Core_Memory,CR_Pack_Nodes"),
    ("cons_tres", "CR_CPU_Memory"),
    ("linear", "CR_Memory"),
    ("cons_tres", "CR_Core"),
]
SHAPES = [(1, 4, 1), (2, 4, 1), (2, 4, 1), (2, 6, 1), (2, 8, 1), (1, 4, 2), (2, 4, 2)]
CONSTRAINTS = [
    "intel",
    "amd",
    "ib",
    "ssd",
    "intel&ib",
    "amd&ssd",
    "ib&ssd",
    "intel|amd",
    "ib|ssd",
    "amd|ssd",
    "[intel|amd]",
    "(intel|amd)&ib",
    "intel&ib|ssd",
]
REPORT = 'echo "$SLURM_JOB_CPUS_PER_NODE $SLURM_TASKS_PER_NODE"; {}echo done; exec sleep 900'


def hardware(rng: Random, weighted: bool, threads: bool) -> tuple[str, int]:
    """NodeName lines for n1, n2, ... in groups of like nodes, and how many nodes there are.

    A line per node, because slurm-lab hands Slurm that, and placement can depend on the lines.
    """
    lines, last = [], 0
    for group, gres in enumerate(rng.sample(["", "", "gpu:a100:4", "gpu:t4:2"], 4)):
        first, last = last + 1, last + rng.choice([1, 2, 2, 3] if last < 6 else [1, 2])
        sockets, cores, per_core = rng.choice([s for s in SHAPES if threads or s[2] == 1])
        features = [["intel", "amd"][group % 2], *(f for f in ("ib", "ssd") if rng.random() < 0.6)]
        spec = (
            f"Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={per_core} "
            f"RealMemory={rng.choice([16000, 32000, 64000])} TmpDisk={rng.choice([0, 500, 2000])} "
            f"Features={','.join(features)}"
            + (f" Weight={rng.choice([1, 10, 10, 50])}" if weighted else "")
            + (f" Gres={gres}" if gres else "")
        )
        lines += [f"NodeName=n{number} {spec}\n" for number in range(first, last + 1)]
    return "".join(lines), last


def size(rng: Random) -> str:
    nodes, each = rng.choice([1, 2, 2, 3]), rng.choice([1, 2, 2, 3, 4])
    return rng.choice(
        [
            f"-n {rng.randint(1, 4)}",
            f"-n {rng.randint(3, 14)}",
            f"-N {nodes}",
            f"-n {rng.randint(1, 4)} -c {each}",
            f"-c {rng.choice([2, 3, 4, 6, 10])}",
            f"-N {nodes} -n {nodes + rng.randint(0, 7)}",
            f"-N {nodes} --ntasks-per-node={each}",
            f"-N {nodes} --ntasks-per-node={rng.randint(1, 2)} -c {each}",
            f"-n {nodes * each} --ntasks-per-node={each}",
            f"-N {nodes}-{nodes + rng.randint(1, 2)}",
            f"-N {nodes}-{nodes + 2} -n {nodes + rng.randint(2, 8)}",
        ]
    )


def memory(rng: Random) -> str:
    return rng.choice(
        [
            f"--mem={rng.choice(['500', '4000', '10G', '20G'])}",
            f"--mem-per-cpu={rng.choice(['250', '1500', '3G'])}",
        ]
    )


def plain_job(rng: Random) -> str:
    return f"{size(rng)} {rng.choice(['', '', '', memory(rng), memory(rng), '--exclusive'])}"


def full_job(rng: Random, count: int) -> str:
    def some_nodes() -> str:
        return ",".join(f"n{i}" for i in sorted(rng.sample(range(1, count + 1), rng.randint(1, 2))))

    draw = rng.random()
    if draw < 0.07:
        return rng.choice(
            [
                "-c 64",
                f"-N {count + 1}",
                "-n 500",
                "--mem=1T",
                "-C sparc",
                "-w n99",
                "--gres=gpu:9",
                "--gres=gpu:h100:1",
                "-L matlab:9",
                "-L nope",
                "-p nope",
                "--tmp=1T",
                "-w n1 -x n1",
                "-N 3 -n 2",
                "-C intel&amd",
                "-N 1 -w n1,n2",
                "--mem=1G --mem-per-cpu=1G",
                "-p short -N 3",
                "-p short -t 600",
            ]
        )
    if draw < 0.17:
        nodes = rng.randint(2, 3)
        return f"-N {nodes} -n {nodes + rng.randint(1, 7)} -m {rng.choice(['block', 'cyclic'])}"
    if draw < 0.35:
        return (
            rng.choice(["", "", "-n 2", "-c 4", "-N 2", "-N 1 -n 4"])
            + " "
            + rng.choice(
                [
                    "--gres=gpu:1",
                    "--gres=gpu:2",
                    "--gres=gpu:a100:1",
                    "--gres=gpu:t4:1",
                    "--gpus=2",
                    "--gpus=3",
                    "--gpus=a100:2",
                    "--gpus-per-node=1",
                    "--gres=gpu:1 --mem-per-gpu=2G",
                ]
            )
        )
    extras = [
        memory(rng),
        f"-C {rng.choice(CONSTRAINTS)}",
        f"-C {rng.choice(CONSTRAINTS)}",
        "--exclusive",
        "--contiguous",
        f"-w {some_nodes()}",
        f"-x {some_nodes()}",
        "-p short",
        f"--mincpus={rng.choice([2, 6, 10])}",
        f"--tmp={rng.choice(['400', '1G'])}",
        f"-L matlab:{rng.randint(1, 3)}",
        "--mem=0",
    ]
    chosen = {extra.split()[0][:5]: extra for extra in rng.sample(extras, rng.choice([1, 1, 2]))}
    return " ".join([size(rng), *chosen.values()])


def counts(text: str) -> list[int]:
    """4(x2),1 -> 4, 4, 1"""
    return [
        int(n)
        for n, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
        for _ in range(int(times or 1))
    ]


def allocation(slurm: Cluster, job_id: str) -> Json:
    output = slurm.scratch / f"{job_id}.out"
    wait_until(lambda: output.exists() and "done\n" in output.read_text())
    cpus, tasks = output.read_text().split()[:2]
    detail = re.findall(
        r" Nodes=(\S+) CPU_IDs=(\S*) Mem=(\d+) GRES=(\S*)",
        slurm.run("scontrol", "-d", "show", "job", job_id),
    )
    nodes = [(node, *rest) for hostlist, *rest in detail for node in expand(hostlist)]
    result = {
        "nodes": [node[0] for node in nodes],
        "cpus": counts(cpus),
        "tasks": counts(tasks),
        "cpu_ids": [node[1] for node in nodes],
        "mem": [int(node[2]) for node in nodes],
    }
    gpus = [
        {kind: int(n) for kind, n in re.findall(r"gpu:(\w+):([1-9]\d*)", node[3])} for node in nodes
    ]
    if any(gpus):
        result["gpus"] = gpus
    if ranks := dict(re.findall(r"(?m)^ *(\d+): (n\d+)$", output.read_text())):
        result["ranks"] = [ranks[rank] for rank in sorted(ranks, key=int)]
    return result


def play(slurm: Cluster, rng: Random, jobs: list[str], keep: int) -> list[Json]:
    """Submit jobs one by one, now and then ending one; a pending job is withdrawn at once."""
    steps: list[Json] = []
    running: dict[int, str] = {}
    crowded = False
    for number, args in enumerate(jobs, 1):
        if running and (crowded or len(running) >= keep or rng.random() < 0.1):
            ended = rng.choice(sorted(running))
            slurm.cancel(running.pop(ended))
            steps.append({"end": ended})
        step, crowded = {"job": number, "args": args.strip()}, False
        srun = "srun --label printenv SLURMD_NODENAME; " if " -m " in args else ""
        try:
            job_id = slurm.submit(args, REPORT.format(srun))
        except Rejected as message:
            steps.append({**step, "state": "rejected", "message": str(message)})
            continue
        if slurm.settle(job_id):
            running[number] = job_id
            steps.append({**step, "state": "running", **allocation(slurm, job_id)})
        else:
            reason = slurm.run("squeue", "-hj", job_id, "-o", "%r").strip()
            steps.append({**step, "state": "pending", "reason": reason})
            slurm.cancel(job_id)
            crowded = reason == "Resources"
    slurm.cancel(*running.values())
    return steps


def record(rng: Random, index: int) -> list[Json]:
    plugin, parameters = SELECTORS[index % len(SELECTORS)]
    nodes, count = hardware(rng, weighted=rng.random() < 0.5, threads=rng.random() < 0.6)
    conf = (
        f"SelectType=select/{plugin}\n"
        + (f"SelectTypeParameters={parameters}\n" if parameters else "")
        + (f"DefMemPerCPU={rng.choice([500, 1000])}\n" if "Memory" in parameters else "")
        + f"{EAGER}GresTypes=gpu\nLicenses=matlab:4\n{nodes}"
        + "PartitionName=main Nodes=ALL Default=YES\n"
        + f"PartitionName=short Nodes=n[2-{count - 1}] MaxNodes=2 MaxTime=60\n"
    )
    sequences = {
        "plain": [plain_job(rng) for _ in range(12)],
        "full": [full_job(rng, count) for _ in range(22)],
    }
    keep = 4 if plugin == "linear" else 7
    with cluster(conf) as slurm:
        return [
            {"style": style, "conf": conf, "steps": play(slurm, rng, jobs, keep)}
            for style, jobs in sequences.items()
        ]
