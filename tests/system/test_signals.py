"""Who gets which signal, and how often."""

from pathlib import Path

import pytest

from rota_live import testing
from support.live import CONF, GATE, PATIENCE, eventually, sbatch, text_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
PREEMPTING = CONF + (
    "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n"
    "PartitionName=grace Nodes=ALL GraceTime=30\nPartitionName=high Nodes=ALL PriorityTier=9\n"
)
LISTENER = f"""
for name in USR1 TERM XCPU; do trap "echo $1 $name >>got" $name; done
touch up.$1; {GATE.replace("sleep 0.05", "sleep 0.05 || :")}
"""


@pytest.fixture(scope="module")
def site():
    with testing.cluster(CONF) as cluster:
        yield cluster


def heard(site, options, script, listeners):
    Path("listen").write_text(LISTENER)
    job = sbatch(site, "", script)
    eventually(lambda: len(list(Path().glob("up.*"))), listeners)
    site.run(f"scancel {options} {job}")
    eventually(Path("got").exists)
    site.run("srun -w n2 sleep 0.3")  # by then a second signal has come round too
    Path("go").touch()
    assert site.wait(job, PATIENCE).state == "COMPLETED"
    return sorted(text_of("got").splitlines())


def test_a_job_that_signals_its_parent_runs_once(site):
    job = sbatch(site, "", "echo ran >> log; kill $PPID; sleep 0.2")
    assert (site.wait(job, PATIENCE).state, text_of("log")) == ("COMPLETED", "ran\n")


@pytest.mark.parametrize("name", ["USR1", "TERM", "XCPU"])
def test_a_full_signal_reaches_a_step_once(site, name):
    script = "srun sh listen step & sh listen child & set shell; . ./listen; wait"
    expected = [f"{who} {name}" for who in ("child", "shell", "step")]
    assert heard(site, f"-f -s {name}", script, 3) == expected


@pytest.mark.parametrize(("options", "who"), [("", "step"), ("-b", "shell")])
def test_other_signals_reach_only_whom_they_name(site, options, who):
    script = "srun sh listen step & sh listen child & set shell; . ./listen; wait"
    assert heard(site, f"{options} -s USR1", script, 3) == [f"{who} USR1"]


@pytest.mark.parametrize("options", ["", "-b", "-f"])
def test_a_step_whose_srun_is_the_script_is_signalled_once(site, options):
    assert heard(site, f"{options} -s USR1", "exec srun sh listen step", 1) == ["step USR1"]


def test_a_step_inside_a_step_is_signalled_once(site):
    assert heard(site, "-s USR1", "srun srun --overlap sh listen inner", 1) == ["inner USR1"]


@pytest.mark.parametrize(
    "setting",
    ["SlurmctldParameters=preempt_send_user_signal", "PreemptParameters=send_user_signal"],
)
def test_a_preempted_job_gets_its_signal_in_time_to_save_its_work(setting):
    Path("save").write_text(f"trap 'sleep 0.2; echo saved >>got; exit 0' USR1; touch up; {GATE}")
    with testing.cluster(f"{PREEMPTING}{setting}\n".replace("KillWait=1", "KillWait=20")) as site:
        for options, script in (
            ("--signal=B:USR1@10", ". ./save"),
            ("--signal=USR1@10", "srun sh save"),
            ("--signal=B:USR1@10 -p grace", ". ./save"),
            ("--signal=USR1@10 -p grace", "srun sh save"),
        ):
            job = sbatch(site, f"{options} -t 10 -w n1", script)
            eventually(Path("up").exists)
            urgent = sbatch(site, "-p high -w n1 --exclusive", "sleep 600")
            site.wait_for_start(urgent, PATIENCE)
            assert text_of("got") == "saved\n", options
            assert site.run(f"squeue -h -j {job} -o %T").stdout == "PENDING\n"
            site.run(f"scancel {job} {urgent}")
            Path("up").unlink()
            Path("got").unlink()


def test_otherwise_grace_begins_with_sigterm_and_a_clean_exit_is_no_completion():
    Path("task").write_text(f"trap 'echo TERM >>got; exit 0' TERM; touch up; {GATE}")
    with testing.cluster(PREEMPTING) as site:
        job = sbatch(site, "--signal=USR1@10 -t 10 -p grace -w n1 --no-requeue", "srun sh task")
        eventually(Path("up").exists)
        site.run("srun -p high -w n1 --exclusive true")
        assert (site.wait(job, PATIENCE).state, text_of("got")) == ("PREEMPTED", "TERM\n")
