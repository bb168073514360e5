"""`rota report` on a rota cluster's own accounting."""

import getpass
import json
import os
import sys
from pathlib import Path

import pytest

from rota_live.testing import cluster
from support import cli
from support.live import CONF, Lasting, eventually, sbatch
from support.whatif import rota_json

WORK = "end=$(($(date +%s) + 2)); while [ $(date +%s) -lt $end ]; do sleep 0.1; done"
# The first report also imports what the second needs, which may be in a folder of root's.
AS_ROOT_THEN_NOBODY = """
import os, pwd
from click.testing import CliRunner
from rota_cli.main import cli

def report():
    return CliRunner().invoke(cli, ["report", "--json"], catch_exceptions=False).stdout

whole = report()
os.setuid(pwd.getpwnam("nobody").pw_uid)
print(f"[{whole}, {report()}]")
"""


@pytest.mark.slow
def test_a_cluster_is_asked_while_it_runs_and_its_store_says_the_same(tmp_path, monkeypatch):
    with Lasting(
        tmp_path, CONF.replace("Default=YES", "TRESBillingWeights=CPU=3 Default=YES")
    ) as live:
        live.up()
        monkeypatch.setenv("ROTA_HOME", str(live.home))
        monkeypatch.chdir(tmp_path)
        live.run("sacctmgr -i add account lab")
        live.run(["sacctmgr", "-i", "add", "user", getpass.getuser(), "account=lab"])
        job = live.wait(sbatch(live, "-A lab -n 2 -t 5", WORK))
        eventually(lambda: live.status()["unstored"], 0)
        live.run("scontrol update nodename=n2 state=drain reason=test")
        asked = rota_json("report", "--since", job.submit)
        live.down()
    stored = rota_json("report", live.home)
    assert "its store was read" in stored["notices"][0]
    for found in (asked, stored):
        (lab,) = found["accounts"]
        assert (lab["account"], lab["share"]) == ("lab", 1)
        assert lab["billing_hours"] == pytest.approx(6 * (job.end - job.start) / 3600)
        assert 0 < lab["cpu"]["efficiency"] < 0.9
    assert asked["notices"] == [] and asked["utilization"]["cpu"] <= 0.5


@pytest.mark.slow
def test_a_cluster_exports_its_own_history_with_its_outages_and_reservations(tmp_path):
    with cluster() as live:
        node = live.run("sinfo -h -N -o %N").stdout.split()[0]
        live.wait(sbatch(live, "-o /dev/null", "sleep 1"))
        keys = f"starttime=now+1hours duration=60 nodes={node} users={getpass.getuser()}"
        live.run(f"scontrol create reservation reservationname=class {keys}")
        sbatch(live, "--reservation class -t 5", "true")
        live.run(f"scontrol update nodename={node} state=drain reason=fans")
        eventually(lambda: "fans" in live.run("sacctmgr -P show event").stdout, True)
        live.run([Path(sys.executable).with_name("rota"), "export", tmp_path / "site"])
    assert rota_json("replay", tmp_path / "site")["jobs"] == 1
    assert "fans" in (tmp_path / "site" / "events.txt").read_text()
    told = json.loads(cli.rota("forecast", tmp_path / "site", "--json").stdout)
    assert told["jobs"][0]["start"] - told["now"] == pytest.approx(3600, abs=600)


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
@pytest.mark.parametrize("private", ["All", "usage"])
def test_under_private_data_a_user_gets_only_their_own_jobs(private):
    with cluster(settings={"PrivateData": private}) as live:
        live.wait(sbatch(live, "-o /dev/null", "sleep 1", cwd="/"))
        live.wait(sbatch(live, "-o /dev/null", "sleep 1", cwd="/", user="nobody"))
        done = live.run([sys.executable, "-c", AS_ROOT_THEN_NOBODY], cwd="/")
    whole, found = json.loads(done.stdout)
    assert len(whole["users"]) == 2 and whole["shortage"] is not None
    assert [user["user"] for user in found["users"]] == ["nobody"]
    assert found["shortage"] is None and "not the whole cluster" in " ".join(found["notices"])
