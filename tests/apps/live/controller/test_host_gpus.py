"""A cluster on this host's own cards, of several types."""

import pytest

from rota_live.home import first_conf
from support.gpus import nvidia_smi
from support.live import Lasting, rota

pytestmark = pytest.mark.slow

SHOW = "sh -c 'echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER'"


@pytest.fixture
def three_cards(here, monkeypatch):
    nvidia_smi(here, monkeypatch, "A100 80GB PCIe", "T400", "A100 80GB PCIe")


def in_sandbox(script, *options):
    done = rota("sandbox", *options, "--", "sh", "-ec", script)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_job_gets_the_cards_of_the_type_that_it_asked_for(three_cards):
    seen = in_sandbox(f"""
        srun --gres=gpu:a100:2 {SHOW}
        CUDA_DEVICE_ORDER=FASTEST_FIRST srun --gpus=t400:1 {SHOW}
        salloc -Q --gres=gpu:a100_80gb_pcie:2 {SHOW}
        salloc -Q --gres=gpu:3 srun --gres=gpu:t400:1 printenv SLURM_STEP_GPUS
        srun --gres=gpu:a10:1 true || echo refused""")
    assert seen == ["0,2 PCI_BUS_ID", "1 PCI_BUS_ID", "0,2 PCI_BUS_ID", "1", "refused"]


def test_each_task_gets_a_card_of_each_type(here, monkeypatch):
    nvidia_smi(here, monkeypatch, "A100", "A100", "T400", "T400")
    (here / "site.conf").write_text(
        "NodeName=n1 CPUs=2 Gres=gpu:a100:2,gpu:t400:2\nPartitionName=p Nodes=n1 Default=YES"
    )
    ask, show = "-n2 --gpus-per-task=a100:1,t400:1", "printenv CUDA_VISIBLE_DEVICES"
    script = f"srun {ask} {show} | sort; salloc -Q {ask} srun {show} | sort"
    assert in_sandbox(script, "-f", "site.conf") == ["0,2", "1,3"] * 2


def test_mig_instances_do_not_stand_in_for_whole_cards(here, monkeypatch):
    nvidia_smi(here, monkeypatch, "A100", "A100", mig={1: ["3g.20gb"] * 2})
    seen = in_sandbox(f"srun --gres=gpu:3g.20gb:1 {SHOW}; srun -G a100:2 true || echo refused")
    assert seen == ["MIG-10 PCI_BUS_ID", "refused"]


def test_a_cluster_keeps_to_the_cards_that_it_was_given(three_cards, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-2")
    seen = in_sandbox(f"sinfo -ho %G; srun --gres=gpu:1 {SHOW}")
    assert seen == ["gpu:a100_80gb_pcie:1", "2 PCI_BUS_ID"]


@pytest.mark.parametrize(
    ("inherited", "gres", "options", "seen"),
    [("1", "gpu:t400:1", "--gres=gpu:1", "1 PCI_BUS_ID"), ("", "(null)", "--export=NONE", "")],
)
def test_an_older_home_keeps_to_them_too(
    here, three_cards, monkeypatch, inherited, gres, options, seen
):
    conf = first_conf.text_for(first_conf.detect())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", inherited)
    with Lasting(here, conf) as cluster:
        assert any("hides GPUs" in notice for notice in cluster.up())
        assert cluster.run("sinfo -ho %G").stdout.strip() == gres
        script = "sh -c 'echo ${CUDA_VISIBLE_DEVICES-all} $CUDA_DEVICE_ORDER'"
        assert cluster.run(f"srun {options} {script}").stdout.strip() == seen
