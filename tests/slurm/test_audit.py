import pytest

from rota.api import Site
from rota_node.plugin import NodeSettings
from rota_slurm.audit import Audit, site_notices
from rota_slurm.conf import parse_config
from rota_slurm.options import SiteFiles


def test_keys_that_real_jobs_would_miss_are_named(tmp_path):
    path = tmp_path / "slurm.conf"
    path.write_text(
        "scronparameters=enable\nSrunProlog=/etc/env.sh\n"
        "UsePAM=0\nJobContainerType=job_container/none\n"
    )
    assert site_notices(SiteFiles(path).load(replay=False)) == [
        f"{path}:1: ScronParameters is ignored, so there is no scrontab",
        f"{path}:2: SrunProlog is ignored, so the program is not run",
    ]
    assert site_notices(SiteFiles(path).load()) == []


def sorted_keys(path):
    findings = Audit(SiteFiles(path).load()).findings
    return {finding.with_values: finding.effect for finding in findings}


def test_keys_that_a_live_cluster_depends_on_are_not_irrelevant(tmp_path):
    path = tmp_path / "slurm.conf"
    path.write_text(
        "TaskPlugin=task/affinity,task/cray_aries\nSrunProlog=/x\nScronParameters=enable\n"
        "SwitchType=switch/none\nSlurmdPort=1\n"
    )
    (tmp_path / "cgroup.conf").write_text(
        "ConstrainDevices=yes\nMemorySwappiness=5\nCgroupAutomount=yes\n"
    )
    (tmp_path / "gres.conf").write_text("Name=gpu Flags=amd_gpu_env,explicit\n")
    keys = sorted_keys(path)
    assert {key for key in keys if keys[key] == "not_honoured"} == {
        *("TaskPlugin=task/cray_aries", "SrunProlog=/x", "ScronParameters=enable"),
        *("MemorySwappiness=5", "Flags=explicit"),
    }
    assert keys["Flags=amd_gpu_env"] == keys["ConstrainDevices=yes"] == "in_effect"
    said = "\n".join(site_notices(SiteFiles(path).load(replay=False)))
    assert all(key in said for key in ("TaskPlugin", "Scron", "cgroup.conf:2: MemorySwappiness"))


def test_a_broken_cgroup_conf_stops_nothing(tmp_path):
    (tmp_path / "slurm.conf").write_text("KillWait=1\n")
    (tmp_path / "cgroup.conf").write_text("Include /no/such/file\n")
    (notice,) = site_notices(SiteFiles(tmp_path / "slurm.conf").load(replay=False))
    assert notice.startswith("cgroup.conf is not honoured, and cannot be read")


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *(("pmix", "pmix"), ("pmix_v4", "pmix"), ("mpi/PMIx_v5", "pmix"), ("cray_shasta", "auto")),
        *(("PMI2", "pmi2"), ("mpi/none", "none")),
    ],
)
def test_a_kind_of_mpi_that_rota_lacks_means_auto(tmp_path, value, kind):
    path = tmp_path / "slurm.conf"
    path.write_text(f"MpiDefault={value}\n")
    site = SiteFiles(path).load(replay=False)
    assert site.settings(NodeSettings).mpi_default == kind
    assert ["means auto" in notice for notice in site_notices(site)] == [True] * (kind == "auto")


OUTSIDER = """
from rota.api import Settings, hookimpl

class Keys(Settings):
    in_replay = False
    not_honoured = {"TreeWidth TmpFS": "messages go direct", "TrackWCKey=*": "all are tracked"}

    complete_wait: int = 0

@hookimpl
def rota_config_models():
    return [Keys]
"""


def test_an_outside_plugin_declares_what_a_replay_and_real_jobs_miss(tmp_path):
    (tmp_path / "mine.py").write_text(OUTSIDER)
    path = tmp_path / "slurm.conf"
    path.write_text("TreeWidth=5\nTmpFS=none\nTrackWCKey=no\nCompleteWait=9\nPolicies=./mine.py\n")
    assert site_notices(SiteFiles(path).load()) == [
        "honoured for real jobs, but not in a replay: CompleteWait"
    ]
    assert site_notices(SiteFiles(path).load(replay=False)) == [
        f"{path}:1: TreeWidth is ignored, so messages go direct",
        f"{path}:3: TrackWCKey is ignored, so all are tracked",
    ]


def test_the_keys_of_slurm_26_05_are_known():
    text = """HealthCheckTimeout=60
    MetricsAuthUsers=root
    PowerAction=cycle Location=slurmctld Program=/bin/true
    PowerAction=off Location=slurmctld Program=/bin/true
    SchedulerParameters=requeue_on_resume_failure,requeue_delay=5
    PreemptType=preempt/qos
    PreemptParameters=min_exempt_priority=5,reorder_count=2
    NodeName=n1 SuspendTime=600
    """
    found = Audit(Site(config=parse_config(text))).findings
    assert [f.label for f in found if f.effect not in ("in_effect", "irrelevant")] == [
        "PreemptParameters=reorder_count=2",
        "SuspendTime (node)",
    ]
