"""Sweeps on a real Dask cluster: a scheduler and two worker processes, on the loopback."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from rota_replay.readers import read_history
from rota_replay.whatif.dask_workers import DaskWorkers
from rota_replay.whatif.scenario import Scenario
from rota_replay.whatif.study import Study
from rota_replay.whatif.trial import Trial, run_trial
from rota_slurm.options import SiteFiles
from support.whatif import CONF, FAVOUR_BOB, refusal, rota_json

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed", reason="needs the dask extra")

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "protocol": "tcp://",
    "processes": False,
}
DOOMED = f"""{FAVOUR_BOB}
import os, pathlib, signal, time

# One worker finishes a run and dies in its second. The other waits for that.
if own := os.environ.get("TEST_WORKER"):
    with open(own, "a") as log:
        log.write("run\\n")
    doomed = pathlib.Path(own).with_name("doomed")
    if own == str(doomed) and doomed.stat().st_size > 4:
        os.kill(os.getpid(), signal.SIGKILL)
    while own != str(doomed) and not (doomed.exists() and doomed.stat().st_size > 4):
        time.sleep(0.05)
"""


@pytest.fixture
def cluster(tmp_path):
    """An address, and two workers, each of which has the path of its own log in its environment."""
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        command += [f"--local-directory={tmp_path}"]
        workers = [
            subprocess.Popen(command, env=os.environ | {"TEST_WORKER": str(tmp_path / name)})
            for name in ("doomed", "survivor")
        ]
        try:
            local.wait_for_workers(2, timeout=180)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_sweep_equals_the_local_one_though_a_worker_dies(cluster, site, tmp_path):
    address, (doomed, survivor) = cluster
    (tmp_path / "bob.py").write_text(DOOMED)
    args = ("sweep", *site, "--set", f"Policies={tmp_path}/bob.py")
    args += ("--vary", "PriorityWeightAge=0,10000000", "--vary", "load=1,1.5")
    assert rota_json(*args, "--scheduler", address) == rota_json(*args)
    assert (doomed.wait(60), survivor.poll()) == (-9, None)
    assert (tmp_path / "survivor").read_text().count("run") >= 14


def test_the_loss_of_the_last_worker_is_told_and_waited_out(site, monkeypatch):
    monkeypatch.setattr("rota_replay.whatif.dask_workers._LOOK_SECONDS", 0.05)
    history, told = read_history(site[0]), []
    trial = Trial(Study(history, print).setup(Scenario("", SiteFiles(site[2]))), 0)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as local:

        def notify(text):
            told.append(text)
            local.scale(1)

        with closing(DaskWorkers(history, local.scheduler_address, notify)) as workers:
            local.scale(0)
            while local.scheduler.workers:
                time.sleep(0.01)
            assert list(workers.run([trial])) == [(trial, run_trial(history, trial))]
    assert told == ["the Dask cluster has no workers; waiting for one"]


def test_a_trial_needs_none_of_the_sites_files(site, tmp_path):
    (folder := tmp_path / "etc").mkdir()
    (folder / "slurm.conf").write_text("Include more.conf\nPolicies=./bob.py\n")
    (folder / "more.conf").write_text(CONF)
    (folder / "bob.py").write_text(FAVOUR_BOB)
    (folder / "topology.conf").write_text("SwitchName=s Nodes=n[1-4]\n")
    history = read_history(tmp_path / "jobs.jsonl")
    study = Study(history, print)
    trial, plain = (
        Trial(study.setup(Scenario("", SiteFiles(folder / name))), 0)
        for name in ("slurm.conf", "more.conf")
    )
    at_home = run_trial(history, trial)
    shutil.rmtree(folder)
    assert run_trial(history, pickle.loads(pickle.dumps(trial))) == at_home
    assert run_trial(history, plain) != at_home


@pytest.mark.parametrize("address", ["nonsense://", "tcp://no-port"])
def test_what_is_no_address_gets_a_message_and_no_client(site, address, monkeypatch):
    monkeypatch.setattr("distributed.Client", None)
    error = refusal("sweep", *site, "--vary", "load=1,2", "--scheduler", address)
    assert "cannot connect" in error and "dask scheduler" in error
