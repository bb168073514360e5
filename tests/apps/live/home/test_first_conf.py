import os
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from rota.testing import Simulation
from rota_live.home import first_conf
from rota_slurm.conf import parse_config
from support.gpus import nvidia_smi
from support.live import Lasting
from support.topology import two_sockets


def test_a_containers_limits_and_the_gpus_are_found(tmp_path, monkeypatch):
    files = {
        "proc/self/cgroup": "0::/box/inner\n",
        "sys/fs/cgroup/box/cpu.max": "50000 100000\n",
        "sys/fs/cgroup/box/inner/memory.max": f"{200 * 2**20}\n",
        "dev/nvidia0": "",
        "dev/nvidiactl": "",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = first_conf.detect(tmp_path)
    assert (found.cpus, found.memory, found.gpus) == (1, 200, Counter({"": 1}))

    nvidia_smi(tmp_path, monkeypatch, "A100-SXM4-80GB", "A100-PCIE", "GeForce RTX 4090")
    config = parse_config(first_conf.text_for(first_conf.detect(tmp_path)))
    assert config.cluster.nodes[0].gres == {"gpu:a100": 2, "gpu:rtx_4090": 1}


def test_cores_with_threads_are_given_out_whole(tmp_path, monkeypatch):
    two_sockets(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(16)))
    config = parse_config(first_conf.text_for(first_conf.detect(tmp_path)))
    node = config.cluster.nodes[0]
    assert (node.cpus, node.sockets, node.cores_per_socket, node.threads_per_core) == (16, 2, 4, 2)
    assert config.written("SelectTypeParameters") == "CR_Core_Memory"


@pytest.mark.parametrize("limit", ["-t 60", ""])
def test_a_job_that_waits_for_a_gpu_leaves_the_cpus_in_use(limit):
    host = first_conf.HostHardware("box", 32, 128_000, Counter({"a100": 1}))
    with Simulation(first_conf.text_for(host)) as sim:
        for _ in range(2):
            waiting = sim.submit(f"--gpus=1 -c3 {limit}", runtime=3000)
        others = [sim.submit("-t 600" if limit else "", runtime=9000) for _ in range(40)]
        sim.advance(120)
        assert sum(job.state == "RUNNING" for job in others) == 29
        sim.advance(3000)
        assert waiting.state == "RUNNING"


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_new_users_are_enrolled_held_to_limits_and_kept_to_their_accounts():
    conf = first_conf.text_for(first_conf.HostHardware("box", 64, 64_000))
    with tempfile.TemporaryDirectory() as name, Lasting(Path(name), conf) as cluster:
        Path(name).chmod(0o755)
        cluster.up()
        cluster.run("sacctmgr -i modify qos normal set MaxSubmitJobsPerUser=2")
        cluster.run("sacctmgr -i add account physics")

        def submit(options):
            ids = {"user": "daemon", "group": "daemon", "extra_groups": []}
            return cluster.run(
                f"sbatch -H {options} --wrap true", check=False, cwd="/", **ids
            ).stderr

        try:
            assert "Invalid account" in submit("-A anything")
        except PermissionError:
            pytest.skip("there is no Python that other users may run")
        assert submit("") == ""
        assert "not in account 'physics'" in submit("-A physics")
        cluster.run("sacctmgr -i add user daemon account=physics")
        assert submit("-A physics") == ""
        assert "QOSMaxSubmitJobPerUserLimit" in submit("")
        cluster.run("sbatch -H -A anything --wrap true")
