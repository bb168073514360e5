import json
import random
import re
import time
from pathlib import Path

import pytest

from rota_beside.advise import factors
from rota_beside.advise.queue import Key, QueuedJob
from rota_beside.advise.ranking import Ranked
from support.cli import rota
from support.listed_slurm import unix
from support.queued_slurm import NOW, Queued, QueuedSlurm

DATA = Path(__file__).parents[4] / "shared" / "data" / "slurm-26.05"
CONF = """\
PriorityWeightFairshare=1000
NodeName=n[1-2] CPUs=8 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=n1
"""
POLICY = """\
from rota.api import hookimpl

@hookimpl
def rota_priority_factor(jobs):
    return 50_000 * (jobs.time_limit <= 300)
"""
ASSOC = "Account|User|ParentName|Share\nroot|||1\nphysics||root|1\nphysics|ann||1\nphysics|bob||1\n"


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    (tmp_path / "slurm.conf").write_text(CONF)
    (tmp_path / "policy.py").write_text(POLICY)
    queue = [Queued(1), Queued(2), Queued(3, limit="5:00", name="a|b\n$(c)"), Queued(4)]
    usage = "Account|User|RawUsage\nroot||0\n"
    slurm = QueuedSlurm(tmp_path / "slurm.conf", queue, assoc=ASSOC, sshare=usage)
    monkeypatch.setattr("rota_beside.slurm.Slurm", lambda timeout: slurm)
    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("SLURM_CONF", raising=False)
    monkeypatch.chdir(tmp_path)
    return slurm


def advise(*options):
    return rota("advise", "--set", "Policies=./policy.py", *options)


def test_only_apply_changes_anything_and_only_what_has_to_change(slurm, tmp_path):
    said = advise()
    assert "moves 3 of 4 pending jobs, which takes a new SiteFactor for 1" in said.stdout
    assert not slurm.scripts and not (tmp_path / "state").exists()
    advise("--apply")
    assert slurm.order() == [3, 1, 2, 4] and slurm.scripts == ["update JobId=3 SiteFactor=50000\n"]
    assert "already" in advise("--apply").stdout and len(slurm.scripts) == 1
    assert "job 3: SiteFactor 0 -> 50000" in next(tmp_path.rglob("changes.log")).read_text()


def test_undo_takes_back_its_own_and_nobody_elses(slurm):
    slurm.queue += [Queued(n, limit="4:00") for n in (5, 6)] + [Queued(n) for n in range(7, 12)]
    slurm.queue[0].site = 7
    assert "someone else set the SiteFactor of 1 job" in advise("--apply").stderr
    by_id = {job.id: job for job in slurm.queue}
    assert all(by_id[n].site for n in (3, 5, 6))
    by_id[5].site, by_id[6].priority = 123, 0
    assert "2 jobs" in rota("advise", "--undo").stdout
    assert {job.id: job.site for job in slurm.queue if job.site} == {1: 7, 5: 123}


def test_undo_knows_of_an_update_whose_answer_never_came(slurm, monkeypatch):
    tell = slurm.tell

    def dies(program, script):
        tell(program, script)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(slurm, "tell", dies)
        assert advise("--apply").exit_code and slurm.queue[2].site
    rota("advise", "--undo")
    assert not any(job.site for job in slurm.queue)


def test_an_id_that_comes_round_again_is_another_job(slurm):
    advise("--apply")
    slurm.queue[2].submit += 60
    assert "0 jobs" in rota("advise", "--undo").stdout and slurm.queue[2].site


def test_a_requeued_job_is_the_same_job(slurm):
    advise("--apply")
    slurm.queue[2].submit, slurm.queue[2].restarts = NOW, 1
    assert "someone else" not in advise("--apply").stderr
    assert "1 job" in rota("advise", "--undo").stdout and not slurm.queue[2].site


def test_a_task_that_someone_else_has_set_keeps_its_factor(slurm):
    slurm.queue += [Queued(n, array=5, limit="2:00") for n in (5, 6, 7)]
    advise("--apply")
    slurm.queue[-1].site = 77
    slurm.queue.append(Queued(8, priority=10**6))
    advise("--apply")
    assert slurm.queue[4].site and slurm.queue[6].site == 77
    rota("advise", "--undo")
    assert {job.id: job.site for job in slurm.queue if job.site} == {7: 77}


def test_a_running_job_that_sprio_lists_is_left_alone(slurm):
    slurm.queue[2].state = "RUNNING"
    assert "order of 3 pending jobs" in advise("--apply").stdout and not slurm.scripts


def test_a_job_that_slurm_has_raised_to_1_is_moved_in_one_round(slurm):
    slurm.queue[2].nice = 30_000
    advise("--apply")
    assert slurm.order() == [3, 1, 2, 4]


def test_a_policy_sees_deadlines(slurm):
    slurm.queue[3].deadline = NOW + 7200
    policy = Path(__file__).parents[3] / "examples" / "plugins" / "deadline.py"
    rota("advise", "--set", f"Policies={policy}", "--apply")
    assert slurm.order() == [4, 1, 2, 3]


@pytest.mark.parametrize(
    ("complaint", "batches"),
    [("Unspecified error for job 3", 2), ("Unable to contact slurm controller for job 3", 1)],
)
def test_only_an_absent_controller_stops_the_updates(slurm, monkeypatch, complaint, batches):
    slurm.queue += [Queued(5), Queued(6, limit="2:00")]
    scripts = []
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(slurm, "tell", lambda _, script: scripts.append(script) or [complaint])
    said = advise("--apply", "--rate", "1")
    assert said.exit_code and complaint in said.stderr and len(scripts) == batches


def test_a_site_without_slurmdbd_gets_advice(slurm):
    slurm.listings = {"config": slurm.listings["config"].replace("/slurmdbd", "/none")}
    assert "moves 3" in advise().stdout


def test_arrays_several_partitions_and_jobs_that_vanish(slurm, monkeypatch):
    slurm.queue += [Queued(n, array=5, limit="2:00", partition="main,short") for n in (5, 6)]
    tell = slurm.tell
    monkeypatch.setattr(slurm, "tell", lambda *args: slurm.queue.pop(2) and tell(*args))
    assert advise("--apply").exit_code == 0
    assert slurm.order() == [5, 6, 1, 2, 4] and re.findall(r"=\S*6", slurm.scripts[0]) == []


def test_another_fair_share_goes_by_the_clusters_usage(slurm):
    slurm.listings["sshare"] = "Account|User|RawUsage\nroot||9\n physics||9\n  physics|ann|9\n"
    slurm.queue.append(Queued(5, user="bob"))
    told = json.loads(rota("advise", "--set", "FairShareType=fairshare/classic", "--json").stdout)
    assert [(job["id"], job["place"]) for job in told["jobs"]][:2] == [("5", 5), ("1", 1)]


def test_updates_go_in_batches_at_the_stated_rate(slurm, monkeypatch):
    slurm.queue = [Queued(n, limit="5:00" if n > 30 else "9:00") for n in range(1, 56)]
    pauses = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))
    monkeypatch.setattr(time, "sleep", pauses.append)
    advise("--apply", "--rate", "10")
    assert [script.count(",") + 1 for script in slurm.scripts] == [10, 10, 5]
    assert pauses == [0, 1, 1] and slurm.order()[:25] == list(range(31, 56))


def test_rounds_go_on_after_a_failing_policy_and_an_absent_controller(slurm, monkeypatch):
    policy, listings = Path("policy.py"), slurm.listings
    steps = [
        lambda: (policy.write_text(POLICY), setattr(slurm, "listings", {})),
        lambda: setattr(slurm, "listings", listings),
    ]

    def sleep(seconds):
        if seconds > 30:
            assert bool(slurm.scripts) == (not steps)
            if not steps:
                raise KeyboardInterrupt
            steps.pop(0)()

    policy.write_text(POLICY.replace("50_000", "1 // 0"))
    monkeypatch.setattr(time, "sleep", sleep)
    said = advise("--apply", "--every", "600").stderr
    assert "ZeroDivisionError" in said and "sacctmgr failed" in said
    assert slurm.order()[0] == 3


def test_hooks_that_cannot_act_are_named_and_not_asked(slurm):
    gate = "\n@hookimpl\ndef rota_job_admit(job):\n    raise SystemExit\n"
    Path("policy.py").write_text(POLICY + gate)
    said = advise("--set", "SchedulerType=sched/easy")
    assert "cannot act through Slurm: rota_job_admit" in said.stderr
    assert "SchedulerType=sched/easy cannot act" in said.stderr and "moves 3" in said.stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("priority/multifactor", "priority/basic", "no effect"), ("(null)", "mine", "an owner")],
)
def test_a_site_where_it_would_do_nothing_or_harm_is_refused(slurm, old, new, cause):
    slurm.listings["config"] = slurm.listings["config"].replace(old, new)
    assert cause in advise("--apply").stderr and not slurm.scripts


def test_a_queue_whose_factors_are_another_programs_is_refused(slurm):
    for job in slurm.queue[1:]:
        job.site = 5
    assert "already has an owner" in advise("--apply").stderr and not slurm.scripts


@pytest.mark.parametrize("seed", range(60))
def test_any_order_is_reached_and_then_left_alone(seed):
    dice = random.Random(seed)
    spread, count = dice.choice([1, 5, 1000]), dice.randint(1, 40)
    keys = [Key(n, dice.randrange(3)) for n in dice.sample(range(1, 99), count)]
    wanted = sorted((dice.randint(1, dice.choice([2, 10**6])) for _ in keys), reverse=True)
    base = {key: dice.randint(1, spread) for key in keys}

    def order(site):
        jobs = (QueuedJob(key, {}, {}, {site[key]: []}) for key in keys)
        pairs = zip(jobs, wanted, strict=True)
        return [Ranked(j, 1, w, base[j.key] + site[j.key], site[j.key], 0) for j, w in pairs]

    site = dict.fromkeys(keys, 0)
    site |= {change.key: change.new for change in factors.changes(order(site))}
    reached = [factors.standing(job, job.present) for job in order(site)]
    assert reached == sorted(reached, reverse=True) and reached[-1][0] >= 1
    assert factors.changes(order(site)) == []


@pytest.mark.skipif(not DATA.is_dir(), reason="there is no ../shared")
def test_the_listings_of_slurm_26_05_get_advice(slurm, monkeypatch):
    def text(name):
        return (DATA / f"{name}.txt").read_text()

    blocks = unix(text("scontrol-job")).split("\n\n")
    shown = [dict(re.findall(r"(\S+?)=(\S*)", block)) for block in blocks if block.strip()]
    slurm.queue = [
        Queued(
            int(job["JobId"]),
            int(job["Priority"]),
            user=job["UserId"].partition("(")[0],
            account=job["Account"],
            partition=job["Partition"],
            qos=job["QOS"],
            limit=job["TimeLimit"],
            tres=job["ReqTRES"],
            submit=int(job["SubmitTime"]),
        )
        for job in shown
        if job["JobState"] == "PENDING"
    ]
    config = f"SLURM_CONF = {DATA / 'site.conf'}\n{text('scontrol-config')}"
    slurm.listings |= {"config": config, "sshare": text("sshare")}
    slurm.listings |= {"assoc": text("sacctmgr-assoc"), "qos": text("sacctmgr-qos")}
    monkeypatch.setattr(time, "time", lambda: int(unix("2026-12-30T00:33:30")))
    jobs = json.loads(rota("advise", "--json").stdout)["jobs"]
    [listed] = (line.split() for line in text("sprio").splitlines()[1:])
    [ours] = (job for job in jobs if job["id"] == listed[0])
    assert ours["priority"] == int(listed[4])
    assert all(job["new_site_factor"] == 0 for job in jobs)
