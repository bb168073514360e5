"""Which card a job's GPU is, and which variables show it."""

import pytest

from rota_live.running.gpus import Declared
from rota_node import gpus
from rota_slurm.conf import parse_config
from support.gpus import write

MIXED = "A100-SXM4-80GB", "T400", "A100-SXM4-80GB"
PCI = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def shown(found, gres, numbers, gres_conf=""):
    config = parse_config(f"NodeName=n1 Gres={gres}", companions={"gres.conf": gres_conf})
    variables = {gpus.VISIBLE: numbers}
    gpus.VisibleDevices(Declared(config).on(config.cluster.nodes[0]), found).rewrite(variables)
    return variables


@pytest.mark.parametrize(
    ("gres", "numbers", "seen"),
    [
        ("gpu:a100:2,gpu:t400:1", "0,1", "0,2"),
        ("gpu:a100:2,gpu:t400:1", "2", "1"),
        ("gpu:NVIDIA_A100-SXM4-80GB:2", "1", "2"),
        ("gpu:small:1,gpu:a100:2", "0", "1"),
        ("gpu:3", "1", "1"),
        ("gpu:3", "", ""),
        ("gpu:a100:3", "2", "3"),  # it has no third, and the T400 must not pass for one
    ],
)
def test_numbers_become_cards_of_their_type(host, gres, numbers, seen):
    assert shown(host(*MIXED)(), gres, numbers) == {gpus.VISIBLE: seen} | PCI


def test_a_type_is_not_the_start_of_a_longer_number(host):
    found = host("A100", "A10", "GeForce RTX 3090")()
    seen = [shown(found, "gpu:rtx3090:1,gpu:A10:1,gpu:A100:1", n)[gpus.VISIBLE] for n in "012"]
    assert seen == ["2", "1", "0"]


@pytest.mark.parametrize(
    ("models", "gres", "seen"),
    [
        (("A100-PCIE-40GB", "A100-SXM4-80GB"), "gpu:a100_80gb:1,gpu:a100_40gb:1", "10"),
        (("GeForce GTX 1080 Ti", "GeForce GTX 1080"), "gpu:gtx1080:1,gpu:gtx1080ti:1", "10"),
        (("A100-SXM4-80GB", "A100-PCIE-40GB"), "gpu:a100:1,gpu:a100_80gb:1", "10"),
        (MIXED, "gpu:big:2,gpu:small:1", "021"),
        (("T400", "V100", "V100"), "gpu:volta:2", "12"),
        (MIXED, "gpu:any:3", "012"),
    ],
)
def test_types_as_sites_write_them(host, models, gres, seen):
    found = host(*models)()
    assert "".join(shown(found, gres, str(n))[gpus.VISIBLE] for n in range(len(seen))) == seen


@pytest.mark.parametrize(
    ("gres", "inherited", "seen"), [("gpu:a100:2", "0,1,2,3", "2"), ("gpu:1", "0,3", "3")]
)
def test_only_the_files_of_gres_conf_are_used_though_the_types_or_counts_differ(
    host, gres, inherited, seen
):
    found = host(*["A100"] * 4)(CUDA_VISIBLE_DEVICES=inherited)
    assert shown(found, gres, "0", "Name=gpu File=/dev/nvidia[2-3]")[gpus.VISIBLE] == seen


def test_a_device_file_is_not_taken_for_cudas_number(host, tmp_path):
    for bus, minor in ("0a", 2), ("0b", 0), ("0c", 1):
        path = f"proc/driver/nvidia/gpus/0000:{bus}:00.0/information"
        write(tmp_path, {path: f"Model: \t NVIDIA T400\nDevice Minor: \t {minor}\n"})
    seen = shown(host(*MIXED)(), "gpu:2", "1", "Name=gpu File=/dev/nvidia[0-1]")
    assert seen[gpus.VISIBLE] == "2"

    write(tmp_path, {"dev/nvidia1": "", "dev/nvidia2": "", "dev/nvidiactl": ""})
    without_smi = [(card.number, card.file, card.type) for card in host()()]
    assert without_smi == [(0, "nvidia2", "t400"), (1, "nvidia1", "t400")]


def test_uuids_stand_in_where_numbers_would_mislead_or_the_site_asks(host):
    assert shown(host(*MIXED, buses=[3, 2, 1])(), "gpu:3", "0")[gpus.VISIBLE] == "GPU-0a"
    assert shown(host(*MIXED)(), "gpu:3", "1", "Name=gpu Flags=env_uuid")[gpus.VISIBLE] == "GPU-1a"


def test_mig_instances_are_shown_by_uuid(host):
    find = host("A100", "A100", "A100", mig={0: ["3g.20gb", "1g.5gb+me"], 2: []})
    assert shown(find(), "gpu:a100:1,gpu:3g.20gb:1", "0,1")[gpus.VISIBLE] == "GPU-1a,MIG-00"


def test_amd_cards_are_shown_by_rocms_variable_alone(host):
    find = host(amd=3)
    assert shown(find(), "gpu:3", "1") == {"ROCR_VISIBLE_DEVICES": "1"}
    limited = find(ROCR_VISIBLE_DEVICES="1,2", HIP_VISIBLE_DEVICES="1")
    assert shown(limited, "gpu:1", "0") == {"ROCR_VISIBLE_DEVICES": "2"}


def test_an_agent_counts_amd_cards(host, monkeypatch):
    monkeypatch.setattr(gpus, "find", host(amd=2))
    assert gpus.HostGpus(is_busy=bool).count() == 2


def test_neither_vendors_variable_hides_the_others_card(host):
    found, gres = host("T400", amd=2)(), "gpu:t400:1,gpu:mi210:2"
    assert shown(found, gres, "0") == {gpus.VISIBLE: "0", "ROCR_VISIBLE_DEVICES": ""} | PCI
    amd = {"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "0", gpus.VISIBLE: ""}
    assert shown(found, gres, "2") == amd | PCI


@pytest.mark.parametrize(
    ("gres_conf", "variables"),
    [
        ("", {gpus.VISIBLE: "1"} | PCI),
        ("Name=gpu Flags=no_gpu_env", {}),
        ("NodeName=n2 Name=gpu Flags=no_gpu_env", {gpus.VISIBLE: "1"} | PCI),
        ("AutoDetect=rsmi", {"ROCR_VISIBLE_DEVICES": "1"}),
        (
            "NodeName=n[1-2] Name=gpu Flags=Intel_GPU_Env,opencl_env",
            {"ZE_AFFINITY_MASK": "1", "GPU_DEVICE_ORDINAL": "1"},
        ),
    ],
)
def test_gres_conf_chooses_the_variables(gres_conf, variables):
    assert shown([], "gpu:2", "1", gres_conf) == variables


def test_a_job_counts_only_the_cards_that_it_can_open(host):
    found = host("A100", "A100", "A100", "A100")()
    config = parse_config("NodeName=g Gres=gpu:4")
    node = Declared(config).on(config.cluster.nodes[0])
    variables = {"CUDA_VISIBLE_DEVICES": "3", "SLURM_STEP_GPUS": "1,3"}
    gpus.VisibleDevices(node, found, ["/dev/nvidia0", "/dev/nvidia2"]).rewrite(variables)
    assert (variables["CUDA_VISIBLE_DEVICES"], variables["SLURM_STEP_GPUS"]) == ("1", "1,3")
