"""Reason codes, refusals and precedence, as Slurm 22.05 has them."""

import pytest

from rota.api import Accounts, Limits, Qos
from rota.engine import Engine, events
from rota.errors import Refused
from rota.model.request import Array, JobSpec
from rota.runtime import assemble
from rota.testing import Simulation
from rota_slurm.audit import Audit
from rota_slurm.options import SiteFiles
from support.limits import play, write_site

VIOLATES = "Job violates accounting/QOS policy"
SAFE = ["AccountingStorageEnforce=safe"]


def starts(records):
    return [record["start"] for record in records]


@pytest.mark.parametrize(
    ("limits", "first", "second", "reason"),
    [
        ({"science": "GrpJobs=1"}, "ann", "cy", "AssocGrpJobsLimit"),
        ({"science": "GrpTRES=cpu=5"}, "ann -n 3", "cy -n 3", "AssocGrpCpuLimit"),
        ({"physics": "GrpTRES=mem=1G"}, "ann --mem 1000", "bob", "AssocGrpMemLimit"),
        ({"root": "GrpTRES=gres/gpu=2"}, "ann -G 2", "cy -G 1", "AssocGrpGRES"),
        ({"ann": "GrpTRES=billing=7"}, "ann -n 2", "ann -n 2", "AssocGrpBilling"),
        ({"ann": "GrpTRES=node=1"}, "ann -w n1", "ann -w n2", "AssocGrpNodeLimit"),
        ({"science": "MaxJobs=1"}, "ann", "ann", "AssocMaxJobsLimit"),
        ({"normal": "GrpJobs=1"}, "ann", "cy", "QOSGrpJobsLimit"),
        ({"normal": "GrpTRES=cpu=1"}, "ann", "cy", "QOSGrpCpuLimit"),
        ({"normal": "MaxJobsPU=1"}, "ann", "ann", "QOSMaxJobsPerUserLimit"),
        ({"normal": "MaxJobsPA=1"}, "ann", "bob", "MaxJobsPerAccount"),
        ({"normal": "MaxTRESPU=gres/gpu=1"}, "ann -G 1", "ann -G 1", "QOSMaxGRESPerUser"),
        ({"normal": "MaxTRESPU=mem=150"}, "ann", "ann", "QOSMaxMemoryPerUser"),
        ({"normal": "MaxTRESPA=cpu=9"}, "ann -n 2", "bob --exclusive", "MaxCpuPerAccount"),
        ({"part": "GrpJobs=1"}, "ann -p capped", "cy -p capped -q high", "QOSGrpJobsLimit"),
        ({"ann": "GrpTRESRunMins=cpu=12"}, "ann -t 10", "ann -t 9", "AssocGrpCPURunMinutesLimit"),
    ],
)
def test_a_job_waits_for_the_one_that_fills_the_limit(tmp_path, limits, first, second, reason):
    _, waiter = play(tmp_path, [first, second], **limits)
    assert (waiter["start"], waiter["reason"]) == (100, reason)


@pytest.mark.parametrize(
    ("limits", "first", "second"),
    [
        ({"science": "MaxJobs=1"}, "ann", "bob"),
        ({"physics": "GrpJobs=1"}, "ann", "cy"),
        ({"science": "MaxJobs=1", "ann": "MaxJobs=2"}, "ann", "ann"),
        ({"ann": "GrpTRES=node=1"}, "ann -w n1", "ann -w n1"),
        ({"ann": "GrpTRES=gres/gpu=1"}, "ann -G 1", "ann"),
        ({"normal": "MaxJobsPA=1"}, "ann", "dee"),
        ({"normal": "MaxJobsPU=1"}, "ann", "ann -q high"),
        ({"normal": "MaxJobsPU=2", "ann": "MaxJobs=1"}, "ann", "ann"),
        ({"normal": "GrpTRES=cpu=2", "science": "GrpTRES=cpu=1"}, "ann", "ann"),
        ({"part": "MaxJobsPU=1"}, "ann", "ann -p capped"),
        ({"part": "MaxWall=00:30:00", "normal": "MaxWall=00:10:00"}, "ann", "ann -p capped -t 20"),
        (
            {"part": "MaxJobsPU=1", "normal": "MaxJobsPU=2 Flags=OverPartQOS"},
            *["ann -p capped"] * 2,
        ),
    ],
)
def test_a_limit_that_does_not_apply(tmp_path, limits, first, second):
    assert starts(play(tmp_path, [first, second], **limits)) == [0, 0]


def test_the_partitions_qos_goes_before_the_jobs(tmp_path):
    jobs = ["ann -p capped"] * 2
    assert starts(play(tmp_path, jobs, part="MaxJobsPU=1", normal="MaxJobsPU=3")) == [0, 100]


def test_a_job_in_its_partitions_own_qos_counts_once(tmp_path):
    jobs = ["ann -p capped -q part", "ann -q part", "bob -p capped", "bob -p capped"]
    found = play(tmp_path, jobs, part="GrpJobs=3", ann="QOS=part")
    assert starts(found) == [0, 0, 0, 100]


ALONE = [
    ("normal", "MaxWall=00:10:00", "-t 11", "QOSMaxWallDurationPerJobLimit"),
    ("normal", "MaxTRES=cpu=2", "-n 3", "QOSMaxCpuPerJobLimit"),
    ("normal", "MaxTRES=mem=1G", "--mem 2G", "QOSMaxMemoryPerJob"),
    ("normal", "MaxTRES=billing=5", "-n 3", "QOSMaxBillingPerJob"),
    ("normal", "MinTRES=cpu=2", "", "QOSMinCpuNotSatisfied"),
    ("normal", "MinTRES=gres/gpu=1", "", "QOSMinGRES"),
    ("normal", "MaxTRESPerNode=cpu=2", "-N 2 -n 6", "QOSMaxCpuPerNode"),
    ("normal", "MaxTRESMins=cpu=10", "-n 2 -t 6", "QOSMaxCpuMinutesPerJobLimit"),
    ("normal", "GrpTRES=cpu=2", "-n 3", "QOSGrpCpuLimit"),
    ("normal", "GrpTRESRunMins=cpu=10", "", "QOSGrpCPURunMinutesLimit"),
    ("normal", "MaxTRESPU=cpu=1", "-n 2", "QOSMaxCpuPerUserLimit"),
    ("science", "MaxWall=00:05:00", "-t 6", "AssocMaxWallDurationPerJobLimit"),
    ("science", "MaxTRES=node=1", "-N 2", "AssocMaxNodePerJobLimit"),
]


@pytest.mark.parametrize(("owner", "limit", "options", "reason"), ALONE)
def test_a_job_too_big_by_itself_waits_or_is_denied(tmp_path, owner, limit, options, reason):
    [job] = play(tmp_path, [f"ann {options}"], **{owner: limit})
    assert (job["state"], job["reason"]) == ("PENDING", reason)
    limits = {owner: limit}
    limits["normal"] = limits.get("normal", "") + " Flags=DenyOnLimit"
    [job] = play(tmp_path, [f"ann {options}"], **limits)
    assert job["state"] == "REJECTED"
    assert VIOLATES in job["message"]
    assert reason in job["message"]


def test_details_give_the_limit_with_its_figures(tmp_path):
    jobs = ["ann -n 3", "bob -n 4", "cy --mem 2G"]
    found = play(tmp_path, jobs, until=1, physics="GrpTRES=cpu=5", biology="MaxTRES=mem=1G")
    assert [job["message"] for job in found[1:]] == [
        "account physics has GrpTRES cpu=5, with 3 in use and 4 more needed",
        "account biology has MaxTRES mem=1G, and the job needs 2G",
    ]


def test_what_a_job_is_given_counts_and_not_what_it_asked_for(tmp_path):
    [job] = play(tmp_path, ["ann --exclusive"], normal="MaxTRES=cpu=2")
    assert (job["state"], job["reason"]) == ("PENDING", "QOSMaxCpuPerJobLimit")


def test_a_request_that_leaves_room_is_fitted_to_the_limits(tmp_path):
    [job] = play(tmp_path, [("ann -N 1-4", 0, 900)], normal="MaxWall=00:10:00 MaxTRES=node=2")
    assert (job["state"], job["end"], len(job["nodes"])) == ("TIMEOUT", 600, 2)
    [job] = play(tmp_path, ["ann"], ["Partition.main.DefaultTime=20"], normal="MaxWall=00:10:00")
    assert job["reason"] == "QOSMaxWallDurationPerJobLimit"


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"ann": "MaxSubmit=2"}, "AssocMaxSubmitJobLimit"),
        ({"science": "GrpSubmit=2"}, "AssocGrpSubmitJobsLimit"),
        ({"normal": "MaxSubmitPU=2"}, "QOSMaxSubmitJobPerUserLimit"),
        ({"normal": "MaxSubmitPA=2"}, "MaxSubmitJobsPerAccount"),
    ],
)
def test_submissions_past_a_limit_are_refused(tmp_path, limits, reason):
    jobs = ["ann -a 1-3", "ann", "ann", "ann", ("ann -a 1-2", 200, 1)]
    found = play(tmp_path, jobs, **limits)
    assert starts(found) == [None, 0, 0, None, 200, 200]
    assert reason in found[3]["message"]


def test_run_minutes_come_free_as_a_job_runs(tmp_path):
    jobs = [("ann -t 10", 0, 600), ("ann -t 5", 0, 60)]
    assert starts(play(tmp_path, jobs, ann="GrpTRESRunMins=cpu=12")) == [0, 180]


def test_safe_starts_only_what_can_finish(tmp_path):
    jobs = [("ann -t 6", 0, 120), ("ann -t 4", 0, 240), ("ann -t 3", 0, 60), "ann -t 11"]
    settings = ["PriorityDecayHalfLife=0"]
    found = play(tmp_path, jobs, settings + SAFE, normal="GrpTRESMins=cpu=10")
    assert starts(found) == [0, 0, 120, None]
    assert found[3]["reason"] == "QOSGrpCPUMinutesLimit"
    assert starts(play(tmp_path, jobs, settings, normal="GrpTRESMins=cpu=10")) == [0, 0, 0, 0]


@pytest.mark.parametrize("limit", ["GrpTRESMins=cpu=10", "GrpWall=00:10:00"])
def test_spent_minutes_come_back_only_by_decay_or_reset(tmp_path, limit):
    def second_start(*settings, owner="ann", flags=""):
        jobs = [("ann -t 30", 0, 1200), ("ann -t 1", 1260, 10)]
        return play(tmp_path, jobs, settings, **{owner: limit + flags})[1]["start"]

    assert second_start("PriorityDecayHalfLife=0") is None
    # Twenty minutes fall to ten in one half-life.
    assert second_start("PriorityDecayHalfLife=1-0") == pytest.approx(86400 + 600, rel=0.01)
    assert second_start("PriorityDecayHalfLife=0", "PriorityUsageResetPeriod=DAILY") == 86400
    assert second_start(owner="normal", flags=" Flags=NoDecay") is None


@pytest.mark.parametrize(
    ("enforce", "refused"),
    [
        ("", []),
        ("associations", ["stranger", "account"]),
        ("limit", ["stranger", "account", "submit"]),
        ("safe", ["stranger", "account", "submit"]),
        ("qos", ["stranger", "account", "unknown", "forbidden"]),
        ("all", ["stranger", "account", "unknown", "forbidden", "submit"]),
    ],
)
def test_what_each_word_enforces(tmp_path, enforce, refused):
    jobs = {
        "stranger": ("eve", "Invalid account or account/partition combination specified"),
        "account": ("ann -A biology", "user ann may use physics"),
        "unknown": ("ann -q nope", "Invalid qos specification"),
        "forbidden": ("ann -q part", "may use normal, high, not part"),
        "submit": ("bob", VIOLATES),
        "fine": ("ann -q high", ""),
    }
    settings = [f"AccountingStorageEnforce={enforce}"]
    found = play(tmp_path, [job for job, _ in jobs.values()], settings, bob="MaxSubmit=0")
    records = dict(zip(jobs, found, strict=True))
    assert [name for name, job in records.items() if job["state"] == "REJECTED"] == refused
    assert all(jobs[name][1] in records[name]["message"] for name in refused)


def test_a_replay_without_files_refuses_no_account_or_qos(tmp_path):
    jobs = ["eve -A art -q urgent", "ann -p capped"]
    found = play(tmp_path, jobs, ["AccountingStorageEnforce=all"], without=("accounts", "qos"))
    assert starts(found) == [0, 0]
    found = play(tmp_path, ["eve", "eve"], without=("accounts",), normal="MaxJobsPU=1")
    assert starts(found) == [0, 100]


def test_a_qos_may_require_a_reservation(tmp_path):
    [job] = play(tmp_path, ["ann -q high"], high="Flags=RequiresReservation")
    assert "only in a reservation" in job["message"]


def site_of(folder, *overrides, **limits):
    return SiteFiles(overrides=overrides, **write_site(folder, **limits)).load()


def test_hooks_without_work_are_left_out(tmp_path):
    def hooks(*overrides, **limits):
        bound = assemble(site_of(tmp_path, *overrides, **limits)).hooks
        return {name for name in bound if any(hook.plugin == "limits" for hook in bound[name])}

    assert hooks("AccountingStorageEnforce=", ann="MaxJobs=1") == set()
    assert hooks(normal="MaxSubmitPU=9") == {"rota_job_admit"}
    assert hooks(ann="MaxJobs=1") == {"rota_job_admit", "rota_job_gate"}


def test_accepted_jobs_outlive_a_lower_limit_on_submissions(tmp_path):
    old = Engine(assemble(site_of(tmp_path)))
    spec = JobSpec(user="ann", type="batch")
    old.handle(events.Submit(spec.replace(array=Array((1, 2, 3)))), 0)
    new = Engine(assemble(site_of(tmp_path, ann="MaxSubmit=2")))
    new.restore(old.save(0), [old.save_job(job) for job in old.jobs.values()], 0)
    new.step(0)
    assert len(new.running) == 3
    with pytest.raises(Refused, match="with 3 pending or running and 1 more"):
        new.handle(events.Submit(spec), 1)


def test_limits_that_will_not_hold_are_warned_of(tmp_path):
    def warnings(*overrides, **limits):
        return "\n".join(Audit(site_of(tmp_path, *overrides, **limits)).warnings())

    assert warnings(ann="GrpTRES=gres/gpu=1") == ""
    assert "on gres/gpu do not hold" in warnings("AccountingStorageTRES=", ann="GrpTRES=gres/gpu=1")
    assert "none holds without" in warnings("AccountingStorageEnforce=qos", ann="MaxJobs=1")
    assert "gone (capped)" in warnings("Partition.capped.QOS=gone")


@pytest.mark.parametrize(
    ("tres", "started"),
    [("gres/gpu", [True, False, False]), ("gres/gpu:a100", [True, True, False])],
)
def test_a_typed_gpu_counts_under_its_type_and_as_any(tres, started):
    conf = (
        "GresTypes=gpu\nAccountingStorageTRES=gres/gpu,gres/gpu:a100\n"
        "AccountingStorageEnforce=limits\nNodeName=n[1-2] CPUs=4 Gres=gpu:a100:2,gpu:v100:2\n"
        "SelectTypeParameters=CR_CPU\nPartitionName=main Nodes=ALL Default=YES"
    )
    qos = Qos(name="normal", limits=Limits(max_tres_per_user={tres: 3}))
    sim = Simulation(conf, accounts=Accounts(qos=[qos]).including([("ann", None)]))
    kinds = ("a100", "v100", "a100")
    jobs = [sim.submit(f"-N 2 --gres=gpu:{kind}:1", user="ann", runtime=500) for kind in kinds]
    sim.advance(100)
    assert [job.state == "RUNNING" for job in jobs] == started
