"""PrivateData and the log of changes, with real Unix users. The expected answers are Slurm 26.05's.

daemon and bin are in physics, which bin coordinates, and lp in theory below it. games is in
chemistry with man, who is an operator.
"""

import json
import os
import pwd
import re
import tempfile
from pathlib import Path

import pytest

from rota.errors import RotaError
from rota_live.controller.sources import Sources
from rota_live.settings import PrivacySettings
from support.live import CONF, Lasting, eventually

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acting as several users needs root")

ALL = "accounts,events,jobs,nodes,partitions,reservations,usage,users"
SITE = f"{CONF}PriorityWeightFairshare=100\nPolicies=./answers.py\nPublicQueries=time\n"
SITE = SITE.replace("RealMemory", "Gres=gpu:1 RealMemory")
POLICY = "from rota.api import hookimpl\n@hookimpl\ndef rota_query(name):\n    return name\n"
SET_UP = """\
add account physics,chemistry description=about
add account theory parent=physics
add user daemon,bin account=physics
add user lp account=theory
add user games,man account=chemistry
add coordinator account=physics names=bin
modify user man set adminlevel=operator
"""
PERIOD = "start=now-1hour end=now -t seconds"


class Shared(Lasting):
    def hide(self, values):
        self.conf.write_text(f"{SITE}PrivateData={values}\n")
        self.run("scontrol reconfigure")

    def said(self, user, command):
        entry = pwd.getpwnam(user)
        ids = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
        done = self.run(command, check=False, cwd="/", **ids)
        assert "a fault in rota" not in done.stderr
        return done.stdout + done.stderr

    def words(self, user, command):
        return sorted(set(self.said(user, command).split()))

    def api(self, user, operation, **arguments):
        return json.loads(self.said(user, ["api", operation, json.dumps(arguments)]))

    def audit(self):
        return re.findall(r"(?m)^[-0-9]+ [:,0-9]+ INFO audit: (.*)", self._home.log.read_text())


@pytest.fixture(scope="module")
def shared():
    with tempfile.TemporaryDirectory() as name, Shared(Path(name), SITE) as cluster:
        Path(name).chmod(0o755)
        Path(name, "answers.py").write_text(POLICY)
        Path(name, "answers.py").chmod(0o644)
        cluster.up()
        for call in ("api", "why"):  # as `rota` and the Python client make them
            wrapper = (cluster.home / "bin/squeue").read_text().replace("'squeue'", repr(call))
            (cluster.home / "bin" / call).write_text(wrapper)
            (cluster.home / "bin" / call).chmod(0o755)
        try:
            cluster.said("daemon", "sinfo")
        except PermissionError:
            pytest.skip("there is no Python that other users may run")
        cluster.run("sacctmgr -i", input=SET_UP)
        # Jobs 1 to 3 run, 4 has ended, and 5 and 6 wait.
        for user, options in (
            *(("games", "-G1 -Jsecret"), ("daemon", ""), ("lp", ""), ("games", "-H -Jsecret")),
            *(("games", "-N2 --exclusive -Jsecret"), ("daemon", "-N2 --exclusive --nice=500")),
        ):
            cluster.said(user, f"sbatch -o/dev/null -t10 {options} --wrap 'sleep 600'")
        cluster.said("games", "scancel 4")
        for day, who in enumerate(("users=games", "accounts=physics"), 1):
            when = f"start=now+{day}days duration=5"
            cluster.run(f"scontrol create reservationname=for_{who[-5:]} {who} nodes=n1 {when}")
        eventually(lambda: len(cluster.words("root", f"sreport -nP user top {PERIOD}")), 3)
        yield cluster


def test_nothing_of_another_user_comes_out_anywhere(shared):
    listings = (
        *("squeue -t all", "squeue -s", "scontrol show job", "scontrol show step", "sprio -l"),
        *("sacct -a", "sacct -j 1,4", "sshare -al", "sacctmgr show user", "sacctmgr show assoc"),
        *("sacctmgr show user withassoc", "scontrol show reservation", "sinfo -T"),
        f"sreport cluster AccountUtilizationByUser {PERIOD}",
        f"sreport job SizesByAccount flatview {PERIOD}",
        "scontrol show assoc_mgr",
    )
    others = re.compile(r"games|secret|chemistry|\b1\.batch|private")
    shared.hide(ALL)
    for listing in listings:
        assert others.search(shared.said("man", listing)), listing
        assert not others.search(shared.said("daemon", listing)), listing
        assert not others.search(shared.said("bin", listing.replace(" ", " --json ", 1))), listing


def test_top_shows_others_only_as_far_as_they_are_public(shared):
    def top(user, hidden):
        shared.hide(hidden)
        return shared.api(user, "top")["result"]

    assert not re.search("games|secret|chemistry", str(seen := top("daemon", ALL)))
    assert [job["id"] for job in seen["jobs"] + seen["queue"]] == ["2", "6"]
    assert (seen["nodes"], seen["waiting"]) == ([], 1)
    assert len(top("man", ALL)["jobs"]) == 3
    seen = top("daemon", "jobs")
    assert "secret" not in str(seen) and sum(node["cpus_held"] for node in seen["nodes"]) == 3
    assert [holder["user"] for gpu in seen["gpus"] for holder in gpu["holders"]] == [None]
    assert all(row["cpus"] is None for row in seen["shares"] if row["user"] != "daemon")
    eventually(lambda: all(job["memory_used"] for job in top("man", "usage")["jobs"]))
    seen = top("daemon", "usage")
    assert [job["user"] for job in seen["jobs"] if job["memory_used"]] == ["daemon"]
    assert [row["user"] for row in seen["shares"]] == ["daemon"]


def test_jobs_are_seen_by_their_owners_and_coordinators(shared):
    shared.hide("jobs")
    for user, seen in ("daemon", "26"), ("bin", "236"), ("man", "123456"):
        assert shared.words(user, "squeue -h -t all -o %i") == list(seen)
        assert shared.words(user, "sacct -anX -o jobid") == list(seen)
    assert [row["id"] for row in shared.api("daemon", "jobs", job=None)["result"]] == ["2", "6"]
    assert [row[0] for row in shared.api("daemon", "forecast", requests=[])["result"]] == ["6"]
    unknown = {"refused": ["Invalid job id specified", ""]}
    assert shared.api("daemon", "jobs", job="1") == unknown
    for operation in ("wait", "wait_for_start"):
        assert shared.api("daemon", operation, job="5", timeout=5) == unknown
    assert "Invalid job id specified" in shared.said("daemon", "scontrol show job 1")
    assert "on job id 1: Access/permission denied" in shared.said("daemon", "scancel 1")
    assert "there is no job 1" in shared.said("daemon", "why 1")
    assert "jobs ahead of it: 1 (5)" in shared.said("man", "why 6")
    assert "jobs ahead of it" not in shared.said("daemon", "why 6")
    # Usage is still public, and whole.
    top = f"sreport -nP user top {PERIOD} format=login"
    assert shared.words("daemon", top) == ["daemon", "games", "lp"]
    assert shared.words("daemon", f"{top} jobs=0,1") == []
    running = "sshare -nP -A chemistry -o tresrunmins"
    assert re.match("cpu=[1-9]", shared.said("daemon", running))
    assert shared.api("daemon", "query", name="time", args={}) == {"result": "time"}
    assert "PublicQueries" in shared.api("daemon", "query", name="all", args={})["refused"][1]
    assert shared.api("man", "query", name="all", args={}) == {"result": "all"}


def test_usage_users_and_accounts(shared):
    below_bin = ["physics|", "physics|bin", "physics|daemon", "theory|", "theory|lp"]
    associations = "sacctmgr -nP show assoc format=account,user"
    shared.hide("usage")
    assert shared.words("daemon", "sshare -anP -o account,user") == ["physics|daemon"]
    assert shared.words("bin", "sshare -anP -o account,user") == below_bin
    assert shared.words("bin", f"sreport -nP user top {PERIOD} format=login") == ["daemon", "lp"]
    assert int(shared.said("nobody", f"sreport -QnP cluster util {PERIOD} format=alloc")) > 0
    assert "chemistry|games" in shared.words("daemon", associations)
    shared.hide("users")
    assert shared.words("daemon", associations) == ["physics|daemon"]
    assert shared.words("bin", associations) == below_bin
    assert shared.words("bin", "sacctmgr -nP show user format=user") == ["bin"]
    assert "chemistry" in shared.words("daemon", "sacctmgr -nP show account format=account")
    assert "sufficient privileges" in shared.said("bin", "sacctmgr dump file=/dev/null")
    before = shared.said("root", associations)
    shared.said("bin", "sacctmgr -i modify user lp set maxjobs=7")
    assert shared.said("root", associations) == before
    assert shared.audit()[-1].endswith("changed user lp in account theory: max_jobs None -> 7")
    shared.hide("accounts")
    assert "permission denied" in shared.said("daemon", "sacctmgr show account")
    assert shared.words("bin", "sacctmgr -nP show account format=account") == ["physics", "theory"]


def test_a_change_that_alters_nothing_lists_no_one_who_is_hidden(shared):
    shared.hide("users,accounts")
    for user, change in (
        ("bin", "user where account=chemistry set maxjobs=-1"),
        ("bin", "account where parent=root set maxjobs=-1"),
        ("daemon", "user where account=chemistry set defaultaccount=physics"),
    ):
        said = shared.said(user, f"sacctmgr -i modify {change}")
        assert "odified" in said and not re.search("games|chemistry", said), said


def test_seff_says_that_usage_is_hidden_and_not_that_it_is_none(shared):
    shared.hide("usage")
    assert "PrivateData hides" in shared.said("daemon", "seff 1")
    assert "CPU Utilized" in shared.said("games", "seff 1")


def test_each_value_closes_only_its_own_listings(shared):
    closed = {
        "nodes": {"sinfo", "scontrol show node"},
        "partitions": {"sinfo", "scontrol show node", "scontrol show partition"},
        "reservations": {"sacctmgr show reservation"},
        "events": {"sacctmgr show event"},
    }
    listings = set().union(*closed.values(), ["scontrol -d show job", "scontrol show lic"])
    for value, expected in closed.items():
        shared.hide(value)
        assert {each for each in listings if "denied" in shared.said("bin", each)} == expected
        assert ("nodes that are idle" in shared.said("daemon", "why 6")) == (value != "nodes")
        names = re.findall(r"for_\w+", shared.said("lp", "sinfo -T"))
        assert names == ["for_games", "for_ysics"][value == "reservations" :]


def test_the_log_says_who_changed_what(shared):
    shared.hide("none")
    known = len(shared.audit())
    job = shared.said("daemon", "sbatch --parsable -H -a1-3 --wrap true").strip()
    shared.said("games", f"scancel {job}")
    shared.said("man", ["scontrol", "update", f"job={job}_2", "comment=a\nb \x1b[2J"])
    shared.said("bin", f"scancel {job}")
    shared.run(["scontrol", "update", "node=n2", "state=drain", "reason=bad fan"])
    shared.run("scontrol update partition=main maxtime=60")
    shared.said("man", "scontrol delete reservation=for_games")
    assert [re.sub(r" \(uid \d+ on \S+\)", "", line) for line in shared.audit()[known:]] == [
        rf"man changed job {job}_2 of daemon: comment '' -> 'a\nb \x1b[2J'",
        f"bin cancelled job {job}_[1-3] of daemon",
        "root set n2 DRAIN: 'bad fan'",
        "root set partition main: MaxTime='60'",
        "man deleted reservation for_games",
    ]
    shared.run("scontrol create res=for_games users=games nodes=n1 start=now+1day duration=5")
    shared.run("scontrol update node=n2 state=resume")


def test_both_files_count_and_a_slip_is_an_error(tmp_path):
    def private(own, database):
        (tmp_path / "slurm.conf").write_text(f"{CONF}{own}\n")
        (tmp_path / "slurmdbd.conf").write_bytes(database.encode())
        return Sources(str(tmp_path / "slurm.conf")).load().read(PrivacySettings).private_data

    assert private(
        "PrivateData=Job", "\ufeffprivatedata=usage, users # why\r\n#PrivateData=events"
    ) == {*("JOBS", "USAGE", "USERS")}
    assert private("", "StoragePass=x") == set()
    with pytest.raises(RotaError, match="jbos is not one of accounts, events"):
        private("PrivateData=jbos", "")
