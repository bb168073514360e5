import getpass
import json

import pytest

from support.live import eventually


def test_show_job(sh):
    first = sh.started("-w g1 -n2 -c2 --gres=gpu:1 --mem=1G -t 90 -e err.%j")
    shown = sh.show(f"job {first}")
    assert (
        shown.items()
        >= {
            "JobState": "RUNNING",
            "NodeList": "g1",
            "NumCPUs": "4",
            "NumTasks": "2",
            "TimeLimit": "01:30:00",
            "MinMemoryNode": "1G",
            "StdErr": f"{sh.folder}/err.{first}",
        }.items()
    )
    eventually(lambda: "GRES=gpu:a100:1(IDX:0)" in sh.out(f"scontrol -d show job={first}"))
    second = sh.submit(f"-H -a 1-3 -d afterok:{first} --affinity=team")
    shown = sh.show(f"jobid {second}")
    assert (shown["JobId"], shown["ArrayTaskId"], shown["Affinity"]) == (second, "1-3", "team")
    assert shown["Dependency"] == f"afterok:{first}(unfulfilled)"


def test_show_the_cluster(sh):
    sh.started("-w g1 -c2 --gres=gpu:1 -L matlab:3")
    node = sh.show("node g1")
    assert (node["State"], node["AllocTRES"]) == ("MIXED", "cpu=2,mem=1000M,gres/gpu=1")
    assert node["CfgTRES"] == "cpu=16,mem=62.50G,billing=16,gres/gpu=2"
    assert sh.show("part main")["TRES"] == "cpu=32,mem=96000M,node=3,billing=32,gres/gpu=2"
    assert sh.show("lic")["Free"] == "1"
    assert "\nKillWait                = 1 sec\n" in sh.out("scontrol show config")
    for what in ("jobs", "nodes", "partitions", "licenses"):
        assert json.loads(sh.out(f"scontrol show {what} --json"))[what]
    config = json.loads(sh.out("scontrol show config --json"))["slurm_conf"]
    assert (config["KillWait"], config["JobRequeue"]) == (1, True)
    assert "gres/gpu" in config["AccountingStorageTRES"]
    assert "\nJobRequeue              = 1\n" in sh.out("scontrol show config")


def test_hostlists(lab):
    assert lab.lines("scontrol show hostnames", env={"SLURM_JOB_NODELIST": "a[09-10]"}) == [
        "a09",
        "a10",
    ]
    assert lab.out("scontrol show hostlist n10,n2,n3") == "n[10,2-3]\n"
    assert lab.out("scontrol show hostlistsorted -", input="n10\r\nn2\r\nn3") == "n[2-3,10]\n"


def test_update_a_pending_job(sh):
    job = sh.submit("-H -t 10 --mem-per-cpu=100")
    sh.out(f"scontrol update job {job} name=new part=short TimeLimit+=5 MinMemoryNode=1G nice=7")
    assert sh.field(job, "%j %P %l %m %y") == "new short 15:00 1G 7"
    sh.out(f"scontrol update JobId={job} NumTasks=3 StdOut=log Comment='two words'")
    assert sh.field(job, "%C %k") == "3 two words"
    assert sh.show(f"job {job}")["StdOut"] == f"{sh.folder}/log"
    assert "Invalid partition" in sh.refusal(f"scontrol update JobId={job} Name=x Partition=zz")
    assert sh.field(job, "%j") == "new"


def test_update_the_jobs_of_a_name(sh, other):
    mine, unlike = sh.submit("-H -J lr=0.1"), sh.submit("-H -J LR=0.1")
    theirs = other.submit("-H -J lr=0.1 -a 1")

    def comments():
        return [sh.field(job, "%k") for job in (mine, unlike, theirs)]

    sh.out("scontrol update JobName=lr=0.1 Comment=all")
    assert comments() == ["all", "(null)", "all"]
    other.out("scontrol update JobName=lr=0.1 Comment=own")
    sh.out("scontrol update JobName=lr=0.1 UserID=0 Comment=root")
    assert comments() == ["root", "(null)", "own"]
    sh.out(f"scontrol update JobName=renamed JobId={mine}")
    assert [sh.field(job, "%j") for job in (mine, theirs)] == ["renamed", "lr=0.1"]
    sh.out("scontrol release name=LR=0.1")
    assert sh.field(unlike, "%r") != "JobHeldUser"


def test_clearing_a_dependency_starts_the_job(sh):
    job = sh.submit(f"-d afterok:{sh.submit('-H')}")
    sh.out(f"scontrol update JobId={job} Dependency=")
    eventually(lambda: sh.field(job, "%t"), "R")


def test_update_a_running_job(sh):
    job = sh.started("-t 10")
    sh.out(f"scontrol update JobId={job} TimeLimit=-4")
    assert sh.field(job, "%l") == "6:00"
    assert sh.refusal(f"scontrol update JobId={job} Partition=short") == (
        f"Job is no longer pending execution for job {job}\n"
    )


def test_an_arrays_throttle_can_rise(sh):
    job = sh.submit("-a 0-4%1")
    sh.out(f"scontrol update JobId={job} ArrayTaskThrottle=3")
    eventually(lambda: sh.lines("squeue -h -t PD -o %i"), [f"{job}_[3-4%3]"])


def test_hold_suspend_and_requeue(sh):
    job = sh.started("-J cycle")
    sh.out(f"scontrol suspend {job}")
    assert sh.field(job, "%T") == "SUSPENDED"
    sh.out(f"scontrol resume {job}")
    assert sh.refusal(f"scontrol resume {job}") == f"Job is not suspended for job {job}\n"
    sh.out(f"scontrol requeuehold {job}")
    eventually(lambda: sh.field(job, "%T %r"), "PENDING JobHeldUser")
    sh.out("scontrol hold name=cycle")
    assert sh.field(job, "%r") == "JobHeldAdmin"
    assert "for job 9999999" in sh.refusal(f"scontrol release 9999999,{job}")
    sh.out(f"scontrol wait_job {job}")
    assert sh.show(f"job {job}")["Restarts"] == "1"


def test_only_the_owner_or_an_administrator_changes_a_job(sh, other):
    held, running = sh.submit("-H -J mine"), sh.started()
    for line in (
        f"release {held}",
        f"hold {held}",
        f"update JobId={held} Name=taken",
        f"update JobId={held} StdOut=/tmp/elsewhere",
        f"requeue {running}",
        f"suspend {running}",
        f"write batch_script {held} -",
    ):
        assert "Access/permission denied" in other.refusal(f"scontrol {line}"), line
    assert (sh.field(held, "%j %r"), sh.field(running, "%t")) == ("mine JobHeldUser", "R")


def test_owners_cannot_favour_their_own_jobs(sh, other):
    job = other.submit("-H -t 10")
    other.out(f"scontrol update JobId={job} TimeLimit=9 Nice=5")
    assert "sleep 600" in other.out(f"scontrol write batch_script {job} -")
    sh.out(f"scontrol hold {job}")
    other.out(f"scontrol uhold {job}")
    for change in ("TimeLimit=10", "TimeLimit+=1", "TimeLimit=UNLIMITED", "Nice=-1"):
        assert "permission denied" in other.refusal(f"scontrol update JobId={job} {change}")
    assert "permission denied" in other.refusal(f"scontrol release {job}")
    assert sh.field(job, "%l %y %r") == "9:00 5 JobHeldAdmin"
    sh.out(f"scontrol uhold {job}")
    other.out(f"scontrol release {job}")


def test_only_an_administrator_changes_the_cluster(other):
    for line in (
        "update NodeName=n1 State=DOWN Reason=x",
        "update PartitionName=main State=DOWN",
        "create PartitionName=new",
        "delete PartitionName=short",
        "create reservation StartTime=now Duration=5 Users=nobody Nodes=n1",
        "update ReservationName=r Duration=5",
        "delete ReservationName=r",
        "reconfigure",
        "shutdown",
    ):
        assert "Invalid user id" in other.refusal(f"scontrol {line}"), line
    assert "permission denied" in other.refusal("sdiag -r")


def test_partitions_change_until_the_next_reconfiguration(sh):
    sh.out("scontrol create PartitionName=new Nodes=n1 State=DOWN")
    job = sh.submit("-p new -w n1")
    assert sh.field(job, "%r") == "PartitionDown"
    sh.out("scontrol update PartitionName=new State=UP Nodes+=n2 MaxTime=5")
    eventually(lambda: sh.field(job, "%t"), "R")
    assert sh.out("sinfo -hp new -o '%N %l'") == "n[1-2] 5:00\n"
    assert "Partition is in use" in sh.refusal("scontrol delete PartitionName=new")
    sh.out(f"scancel {job}")
    sh.cluster.wait(job, 60)
    sh.out("scontrol delete PartitionName=new")
    sh.out("scontrol update PartitionName=short MaxTime=45")
    assert sh.run("scontrol reconfigure").returncode == 0
    assert sh.show("partition short")["MaxTime"] == "00:30:00"
    assert sh.field(job, "%T %P") == "CANCELLED new"


def test_a_broken_file_leaves_the_configuration_in_force(sh):
    conf = sh.folder / "slurm.conf"
    text = conf.read_text()
    conf.write_text(text + "PartitionName=bad Nodes=zz\n")
    try:
        assert "slurm.conf:" in sh.refusal("scontrol reconfigure")
    finally:
        conf.write_text(text)
    assert sh.lines("sinfo -ho %R") == ["main", "short", "secret"]


def test_reservations(sh):
    sh.started("-w n1 -t 30")
    create = "scontrol create reservation Duration=60 Accounts=root"
    assert "nodes are busy" in sh.refusal(f"{create} StartTime=now+10minutes Nodes=n1")
    assert sh.out(f"{create} StartTime=now NodeCnt=1") == "Reservation created: root_1\n"
    assert sh.out("sinfo -hp main -t resv -o '%N %T'") == "g1 reserved\n"
    assert "overlaps" in sh.refusal(f"{create} StartTime=now+30minutes Nodes=g1")
    sh.out("scontrol update Reservation=root_1 Duration+=30 Nodes+=n2")
    assert sh.out("sinfo -hT").split()[-2:] == ["01:30:00", "g1,n2"]
    assert json.loads(sh.out("scontrol --json show res"))["reservations"][0]["node_count"] == 2
    sh.out("scontrol delete ReservationName=root_1")
    for line in ("scontrol show reservations", "sinfo -T"):
        assert sh.out(line) == "No reservations in the system\n"


def test_commands_on_standard_input(lab):
    done = lab.run("scontrol", input="show hostnames 'a[1-2]'\nbogus\n\nversion\nquit\nping\n")
    assert done.stdout.split()[:3] == ["a1", "a2", "slurm"] and "UP" not in done.stdout
    assert (done.stderr, done.returncode) == ("invalid keyword: bogus\n", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show", "too few arguments for keyword:show"),
        ("show foo", "invalid entity:foo"),
        ("show fed", "rota has no federations"),
        ("show burstbuffer", "rota has no burst buffers"),
        ("reboot n1", "reboot is not supported"),
        ("update foo=1", "No valid entity"),
        ("update JobName=zz Comment=x", "No jobs with name 'zz'"),
        ("update JobName=zz UserID=rooot Comment=x", "Invalid UserID: rooot"),
        ("update JobId=1 foo=1", "not supported: foo=1"),
        ("update JobId=1 TimeLimit=x", "Invalid TimeLimit value"),
        ("update NodeName=zz State=DRAIN Reason=x", "Invalid node name specified"),
        ("update NodeName=n1 State=RESUME", "Invalid node state specified"),
        ("update NodeName=n1 State=DOWN", "You must specify a reason"),
        ("update PartitionName=main foo=1", "not supported: foo=1"),
        ("update PartitionName=main MaxTime=x", "is not a time"),
        ("create reservation Duration=5 Users=a Nodes=n1", "A start time must be given"),
        ("create res Start=now Duration=5 Users=0 Nodes=n1 Flags=FLEX", "FLEX is not supported"),
        ("create res Start=now Duration=5 Users=rooot Nodes=n1", "there is no user rooot"),
        ("update JobId=1 Partition=", "Invalid partition name"),
        ("shutdown tomorrow", "invalid shutdown argument:tomorrow"),
        ("wait_job 1 2", "too many arguments for keyword:wait_job"),
    ],
)
def test_refusals(lab, line, message):
    assert message in lab.refusal(f"scontrol {line}")


def test_a_reservation_shows_its_flags(sh):
    def flags():
        return sh.show("reservation work")["Flags"]

    when = f"StartTime=now+1hour Duration=60 Users={getpass.getuser()}"
    sh.out(f"scontrol create ReservationName=work {when} Nodes=ALL Flags=ignore_jobs,MAINT")
    try:
        assert flags() == "MAINT,IGNORE_JOBS,SPEC_NODES,ALL_NODES"
        sh.out("scontrol update ReservationName=work Flags-=IGNORE_JOBS Nodes=n1")
        sh.out("scontrol update ReservationName=work Flags=OVERLAP")
        sh.out("scontrol reconfigure")
        assert flags() == "MAINT,OVERLAP,SPEC_NODES"
        sh.out("scontrol update ReservationName=work StartTime=now")
        assert sh.out("sinfo -h -p main -t maint -o '%N %t'") == "n1 maint\n"
        assert sh.show("node n1")["State"] == "IDLE+MAINTENANCE+RESERVED"
    finally:
        sh.out("scontrol delete ReservationName=work")


def test_mail_settings_are_changed_and_shown(sh):
    job = sh.submit("-H")
    assert sh.run(f"scontrol update job={job} MailType=END,FAIL MailUser=a@b").returncode == 0
    assert "MailUser=a@b MailType=END,FAIL" in sh.run(f"scontrol show job {job}").stdout


@pytest.mark.parametrize(("kind", "name"), [("jobs", 9999), ("nodes", "zz"), ("partitions", "zz")])
def test_in_json_an_unknown_name_finds_nothing(lab, kind, name):
    assert json.loads(lab.out(f"scontrol --json show {kind} {name}"))[kind] == []


def test_sharing_and_exclusiveness_are_told_apart(sh):
    jobs = [sh.submit(f"-H {option}") for option in ("", "-s", "--exclusive", "--exclusive=user")]
    shown = [sh.show(f"job {job}") for job in jobs]
    assert [(each["OverSubscribe"], each["Exclusive"]) for each in shown] == [
        *(("NO", "NO"), ("YES", "NO"), ("NO", "NODE"), ("NO", "USER"))
    ]
    assert (shown[0]["AllocTRES"], shown[0]["ReqTRES"][:6]) == ("(null)", "cpu=1,")


def test_a_cancelled_script_shows_its_signal(sh):
    job = sh.started("")
    sh.out(f"scancel {job}")
    sh.cluster.wait(job, 60)
    [found] = json.loads(sh.out(f"scontrol --json show job {job}"))["jobs"]
    assert (found["job_state"], found["exit_code"]["signal"]["name"]) == (["CANCELLED"], "TERM")


def test_host_lists_as_json(sh):
    assert json.loads(sh.out("scontrol --json show hostnames a[1-2]"))["hostnames"] == ["a1", "a2"]
    assert json.loads(sh.out("scontrol --json show hostlist a1,a2"))["hostlist"] == "a[1-2]"
