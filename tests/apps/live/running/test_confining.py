import os

import pytest

from rota_live.running import confining
from rota_slurm.options import SiteFiles


def site_with(folder, slurm="", cgroup="", node="NodeName=n1 CPUs=1 RealMemory=1000"):
    (folder / "slurm.conf").write_text(f"{node}\nPartitionName=p Nodes=ALL\n{slurm}\n")
    (folder / "cgroup.conf").write_text(cgroup)
    return SiteFiles(folder / "slurm.conf").load(replay=False)


@pytest.mark.parametrize(
    ("slurm", "cgroup", "on"),
    [
        ("", "", "bind cpuset devices shm"),
        ("TaskPlugin=task/none", "ConstrainDevices=yes", ""),
        ("TaskPlugin=task/cgruop,task/affinity", "", "bind cpuset devices shm"),
        ("TaskPlugin=affinity", "", "bind shm"),
        ("TaskPlugin=task/affinity", "ConstrainDevices=yes", "bind devices shm"),
        ("TaskPlugin=task/cgroup,task/affinity", "ConstrainCores=no", "bind devices shm"),
        ("PrivateShm=NO", "ConstrainCores=no\nConstrainDevices=no", ""),
        ("", "ConstrainDevices=perhaps", "bind cpuset devices shm"),
    ],
)
def test_what_is_confined(tmp_path, slurm, cgroup, on):
    site = site_with(tmp_path, slurm, cgroup)
    rules = confining.Confining(site).rules(one_host=True)
    assert [name for name, value in rules.items() if value] == on.split()
    assert any("cgroup.conf:1" in notice for notice in site.config.notices) == ("perhaps" in cgroup)


@pytest.mark.parametrize(
    ("path", "own"),
    [
        ("/dev/shm", False),
        ("//dev//shm/out", False),
        ("/dev/shm/../null", True),
        ("/dev/shmx", True),
    ],
)
def test_only_a_job_with_files_there_gets_the_hosts_dev_shm(tmp_path, path, own):
    assert confining.Confining(site_with(tmp_path)).rules(True, ["/home", path])["shm"] == own


@pytest.mark.parametrize(
    ("slurm", "cgroup", "limit"),
    [
        ("", "", 100),
        ("", "ConstrainRAMSpace=no", 0),
        ("", "ConstrainRAMSpace=no\nConstrainSwapSpace=yes", 100),
        ("EnforceMemory=YES", "ConstrainRAMSpace=no", 100),
        ("", "AllowedRAMSpace=110.5", 111),
        ("", "MaxRAMPercent=5", 50),
    ],
)
def test_the_limit_of_a_job_of_100_mb(tmp_path, slurm, cgroup, limit):
    site = site_with(tmp_path, slurm, cgroup)
    assert confining.Confining(site).memory_limit(site.cluster.nodes[0], 100) == limit


@pytest.mark.parametrize(
    ("slurm", "asked", "choice"),
    [
        ("TaskPluginParam=Cores,Verbose", "", ("cores", "none", True)),
        ("TaskPluginParam=autobind=threads", "", ("", "threads", False)),
        ("TaskPluginParam=Cores", "verbose,none", ("none", "none", True)),
        ("PartitionName=q Nodes=ALL CpuBind=socket", "", ("sockets", "none", False)),
        ("TaskPlugin=task/cgroup", "cores", ("none", "none", False)),
    ],
)
def test_the_default_binding(tmp_path, slurm, asked, choice):
    site = site_with(tmp_path, slurm)
    assert confining.Confining(site).task_binding(asked, "q", ["n1"]) == choice


@pytest.mark.parametrize(
    ("node", "said"),
    [
        ("NodeName=n1 CPUs=1", "real"),
        ("NodeName=n[1-2] CPUs=1", "pretended, as one agent plays 2 nodes"),
        (f"NodeName=n1 CPUs={os.cpu_count() + 1}", "pretended, as it declares"),
    ],
)
def test_which_nodes_are_real(tmp_path, node, said):
    [group] = confining.on_this_host(site_with(tmp_path, node=node))
    assert group["findings"][0]["how"].startswith(said)
