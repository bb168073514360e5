"""The share of a core that sampling takes, with many running jobs on one host. Its limit is 2%.

    python benchmarks/sampling.py [JOBS] [PERIODS]

Each job is a shell and its child, on a shard of one of 8 GPUs, which the tests' stand-in for NVML
plays. The idle-GPU example sees every sample. All CPU time of the controller, the agent and its two
helpers counts, over whole periods of the default JobAcctGatherFrequency. Beside it stands that of
the jobs' supervisors, which poll memory whether jobs are sampled or not.
"""

import os
import runpy
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from rota_live import testing
from rota_node.plugin import NodeSettings

ROOT = Path(__file__).absolute().parents[1]
CONF = """\
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
Policies={root}/examples/plugins/idle_gpus.py
NodeName=g1 CPUs={cpus} RealMemory={cpus}00 Gres=gpu:{gpus},shard:{cpus}
PartitionName=main Nodes=ALL Default=YES
"""
GPUS, LIMIT = 8, 0.02
SCRIPT = "echo $$ $CUDA_VISIBLE_DEVICES >>started; sleep 3600; true"


def spent(controller: psutil.Process) -> defaultdict[str, float]:
    """Seconds by part. Clock ticks would be too coarse for 500 processes."""
    parts = defaultdict[str, float](float)
    for process in (controller, *controller.children(recursive=True)):
        name = "controller" if process is controller else process.name()
        for thread in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
            parts[name] += int(thread.read_text().split()[0]) / 1e9
    return parts


def main(jobs: int = 500, periods: int = 3) -> bool:
    nvml = runpy.run_path(str(ROOT / "tests/support/nvml.py"))["Nvml"](Path.cwd())
    os.environ.update(nvml.environment)
    period, started = NodeSettings().sample_interval, Path("started")
    started.touch()
    with testing.cluster(CONF.format(root=ROOT, cpus=-(-jobs // GPUS) * GPUS, gpus=GPUS)) as site:
        options = f"sbatch -o /dev/null --gres=shard:1 --array=1-{jobs} --wrap"
        site.run([*options.split(), SCRIPT])
        while len(lines := started.read_text().splitlines()) < jobs:
            time.sleep(1)
        places = [tuple(map(int, line.split())) for line in lines]
        nvml.show(*([(pid, 1, 2**20) for pid, on in places if on == n] for n in range(GPUS)))
        time.sleep(period + 1)
        controller = psutil.Process(site.status()["pid"])
        before = spent(controller)
        time.sleep(periods * period)
        used = {name: total - before[name] for name, total in spent(controller).items()}
        sampled = site.run("sstat -anP -j 1 -o TRESUsageInTot").stdout.count("gres/gpumem=1M")
    assert sampled == jobs, f"only {sampled} of {jobs} jobs have their GPU figures"
    shares = {name: seconds / (periods * period) for name, seconds in used.items() if seconds}
    print(f"Enforcing memory without a cgroup, which is not counted: {shares.pop('rota-job'):.2%}")
    print(", ".join(f"{name} {share:.2%}" for name, share in shares.items()))
    print(f"Sampling {jobs} jobs every {period} s takes {sum(shares.values()):.2%} of a core")
    return sum(shares.values()) < LIMIT


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(not main(*map(int, sys.argv[1:])))
