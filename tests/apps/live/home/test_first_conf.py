from collections import Counter

from rota_live.home import first_conf
from rota_slurm.conf import parse_config
from support.gpus import nvidia_smi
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
