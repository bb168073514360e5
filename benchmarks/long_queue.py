"""How long a controller with a long queue keeps commands waiting, and what memory it takes.

    python benchmarks/long_queue.py [SHAPES] [TASKS]

One cluster gets SHAPES waiting jobs that each ask for other resources, and another TASKS waiting
tasks of arrays. Times are the controller's CPU time, beside a fixed loop of Python in the same run.
What it does between later commands, once it has answered, is given apart.
It fails if a pause is over 2 s, or the memory over 250 MB.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from rota.api import Array
from rota_live.home import Home
from rota_live.testing import Cluster

MOST_SECONDS, MOST_MB = 2, 250
CONF = """\
MaxJobCount=1000000
MaxArraySize=100001
SelectTypeParameters=CR_CPU_Memory
PriorityWeightAge=1000
PriorityWeightFairshare=10000
NodeName=n[1-32] CPUs=64 RealMemory=256000
PartitionName=main Nodes=ALL Default=YES
"""


def rota(*args: object) -> None:
    subprocess.run(["rota", *map(str, args)], check=True, capture_output=True)


@contextmanager
def full_cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder:
        home, conf = Path(folder, "home"), Path(folder, "slurm.conf")
        conf.write_text(CONF)
        rota("up", "--home", home, "-f", conf)
        cluster = Cluster(home)
        try:
            cluster.submit(
                "sleep 3000", nodes=32, exclusive=True, stdout=os.devnull, time_limit=3000
            )
            yield cluster
        finally:
            rota("down", "--home", home, "--cancel-jobs")


def distinct_shapes(cluster: Cluster, count: int) -> None:
    for n in range(count):
        cluster.submit("true", tasks=1 + n % 48, memory=100 + n, time_limit=600 + 60 * (n % 100))


def array_tasks(cluster: Cluster, count: int) -> None:
    for first in range(0, count, 10_000):
        tasks = tuple(range(min(10_000, count - first)))
        cluster.submit("true", array=Array(tasks), memory=100, time_limit=600)


def measure(fill: Callable[[Cluster, int], None], count: int, loop: float) -> bool:
    with full_cluster() as cluster:

        def controller() -> psutil.Process:
            return psutil.Process(Home(cluster.home).pid_lock.pid())  # asking would give it work

        def spent() -> float:
            return sum(controller().cpu_times()[:2])

        def restart() -> None:
            rota("down", "--home", cluster.home)
            rota("up", "--home", cluster.home)

        def report(name: str, seconds: float) -> bool:
            answered, earlier = spent(), 0.0
            while (latest := spent()) > earlier + 0.02:
                earlier = latest
                time.sleep(2)
            size = controller().memory_info().rss / 2**20
            print(
                f"  {name}: {seconds:.2f} s ({seconds / loop:.1f} loops),"
                f" then {latest - answered:.2f} s between commands, and {size:.0f} MB"
            )
            return seconds < MOST_SECONDS and size < MOST_MB

        print(f"{count} {fill.__name__.replace('_', ' ')}")
        fill(cluster, count)
        report("starting, and submitting all", spent())
        held = True
        for command in ("squeue", "sacct", "scontrol reconfigure", "sacctmgr -i add account lab"):
            before = spent()
            cluster.run(command)
            held &= report(command, spent() - before)
        restart()
        return report("restart", spent()) and held


def main(shapes: int = 20_000, tasks: int = 100_000) -> None:
    started = time.process_time()
    sum(n * n for n in range(5_000_000))
    loop = time.process_time() - started
    print(f"the loop: {loop:.2f} s")
    cases = ((distinct_shapes, shapes), (array_tasks, tasks))
    held = [measure(fill, count, loop) for fill, count in cases if count]
    sys.exit(not all(held))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
