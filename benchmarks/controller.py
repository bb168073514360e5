"""What the controller and its client cost, in CPU time and memory.

    python benchmarks/controller.py [PENDING] [ROUNDS]

CPU time is given beside that of starting a bare Python, measured in the same run. Each round
queues PENDING jobs and cancels them, to show whether finished jobs leave anything behind.
"""

import resource
import subprocess
import sys
import time

import psutil

from rota.api import Array
from rota_live import testing

CALLS = 200
IDLE_SECONDS = 20


def main(pending: int = 5000, rounds: int = 8) -> None:
    with testing.cluster(nodes=8, cpus=8) as cluster:
        controller = psutil.Process(cluster.status()["pid"])
        environment = cluster.environment()

        def spent() -> tuple[float, float]:
            clients = resource.getrusage(resource.RUSAGE_CHILDREN)
            return clients.ru_utime + clients.ru_stime, sum(controller.cpu_times()[:2])

        def cost(command: list[str], calls: int = CALLS) -> tuple[float, float]:
            subprocess.run(command, env=environment, capture_output=True, check=True)
            client, server = spent()
            for _ in range(calls):
                subprocess.run(command, env=environment, capture_output=True, check=True)
            return (spent()[0] - client) / calls, (spent()[1] - server) / calls

        def report(name: str, command: list[str], calls: int = CALLS) -> None:
            client, server = cost(command, calls)
            print(
                f"{name}: client {client * 1000:.1f} ms, controller {server * 1000:.1f} ms,"
                f" together {(client + server) / bare:.1f} bare starts"
            )

        def report_idle(name: str) -> None:
            time.sleep(3)
            before = spent()[1]
            time.sleep(IDLE_SECONDS)
            share, size = (spent()[1] - before) / IDLE_SECONDS, controller.memory_info().rss
            print(f"{name}: {share:.2%} of a CPU, {size / 2**20:.0f} MB")

        python = (cluster.home / "bin/sbatch").read_text().split()[0].removeprefix("#!")
        bare = cost([python, "-ISc", ""])[0]
        print(f"bare Python: {bare * 1000:.1f} ms")
        sbatch = ["sbatch", "-t30", "-o/dev/null", "--wrap"]
        report("squeue", ["squeue"])
        report("sbatch, and running its job", [*sbatch, "true"])
        report("array of 1000", [*sbatch, "true", "--wait", "-a1-1000"], 1)
        report_idle("idle")

        cluster.submit("sleep 3600", nodes=8, exclusive=True, stdout="/dev/null", time_limit=3600)
        for _ in range(pending):
            cluster.submit("true", name="waiting", time_limit=600)
        report(f"sbatch, {pending} pending", [*sbatch, "true", "-Jwaiting"])
        report(f"squeue, {pending} pending", ["squeue"], 20)
        report_idle(f"idle, {pending} pending")

        for done in range(1, rounds + 1):
            cluster.run("scancel --name=waiting")
            for _ in range(pending // 1000):
                cluster.submit("true", name="waiting", array=Array(tuple(range(1000))))
            while cluster.status()["unstored"]:
                time.sleep(0.5)
            print(f"{done * pending} finished: {controller.memory_info().rss / 2**20:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
