"""Records outlive an absent database, a crash, a move and the loss of the whole home."""

import sqlite3
import time
from contextlib import closing

import pytest

from rota.api import JobQuery, RotaError
from rota_accounting import postgres as postgres_plugin
from rota_accounting import sqlite
from rota_live.cli.storage import backup, copy_history, frozen_state
from rota_live.home import Home
from support.live import Lasting, eventually, rota, sbatch
from support.postgres import postgres  # noqa: F401
from support.storage import SITE, complaint, fill, output, past, storage_of

pytestmark = pytest.mark.slow

FORGETFUL = f"{SITE}MinJobAge=1\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(location, plugin=sqlite):
    with closing(storage_of(plugin).open(str(location))) as store:
        jobs = list(store.jobs(JobQuery()))
        steps = sorted(store.steps([job.id for job in jobs]), key=lambda s: (s.job, s.step))
        accounts = store.load_accounts()
        return jobs, steps, accounts and accounts.associations


def invoke(command, *args):
    command.main(list(map(str, args)), standalone_mode=False)


def outcomes(cluster):
    return output(cluster, "sacct -nXP -S now-1hour -o JobID,ExitCode")


def run_and_forget(cluster, code):
    job = sbatch(cluster, "", f"exit {code}")
    eventually(lambda: cluster.run(f"scontrol show job {job}", check=False).returncode, 1)
    return f"{job}|{code}:0"


def test_without_storage_sacct_still_shows_the_queue(tmp_path):
    with Lasting(tmp_path, f"{SITE}AccountingStorageType=accounting_storage/none\n") as cluster:
        cluster.up()
        assert outcomes(cluster) == []
        job = sbatch(cluster, "--hold")
        assert outcomes(cluster) == [f"{job}|0:0"]
        assert not list(cluster.home.glob("accounting*"))


def test_records_wait_out_a_locked_file_and_a_crash(tmp_path):
    with Lasting(tmp_path, FORGETFUL) as cluster:
        cluster.up()
        file = cluster.home / "accounting.db"
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            expected = [run_and_forget(cluster, 3)]
            assert outcomes(cluster) == expected
            cluster.kill()
        assert stored(file)[0] == []
        cluster.up()
        assert outcomes(cluster) == expected
        eventually(lambda: [job.exit_code for job in stored(file)[0]], [3])
        assert outcomes(cluster) == expected


@pytest.mark.cluster
def test_scheduling_goes_on_while_postgres_is_away(tmp_path, postgres):  # noqa: F811
    url = postgres.new_database()
    conf = f'AccountingStorageType=accounting_storage/postgres\nAccountingStorageUrl="{url}"\n'
    with Lasting(tmp_path, FORGETFUL + conf) as cluster:
        cluster.up()
        early = run_and_forget(cluster, 1)
        eventually(lambda: postgres.sql(url, "SELECT exit_code FROM jobs"), [(1,)])
        postgres.stop()
        try:
            late = run_and_forget(cluster, 2)
            cluster.run("sacctmgr -i add account physics")
            cluster.kill()
            cluster.up()
            partial = complaint(cluster, "sacct -nXP -S now-1hour -o JobID,ExitCode")
            assert late in partial and "older jobs are missing" in partial
            assert "PostgreSQL" in complaint(cluster, "sreport user top")
        finally:
            postgres.start()
        eventually(lambda: postgres.sql(url, "SELECT exit_code FROM jobs ORDER BY 1"), [(1,), (2,)])
        accounts = "SELECT account FROM associations WHERE parent = 'root'"
        eventually(lambda: postgres.sql(url, accounts), [("physics",)])
        eventually(lambda: outcomes(cluster), [early, late])
        invoke(backup, "--home", cluster.home, "saved")
        assert stored("saved/accounting.db") == stored(url, postgres_plugin)


@pytest.fixture
def history(tmp_path):
    with closing(storage_of(sqlite).open("old.db")) as store:
        fill(store)
    assert stored("old.db")[0] == past()[0]
    return "old.db"


def test_a_history_is_copied_and_never_over_another_unasked(history, capsys):
    invoke(copy_history, history, "sqlite:new.db")
    assert "copied 7 job records" in capsys.readouterr().err
    invoke(copy_history, "--merge", history, "new.db")
    assert stored("new.db") == stored(history)
    for source, target, message in (
        (history, "new.db", "already holds jobs"),
        ("typo.db", "other.db", "no such file"),
        (history, "none:", "did not keep"),
        (history, "tape:x", "accounting_storage/sqlite"),
    ):
        with pytest.raises(RotaError, match=message):
            invoke(copy_history, source, target)


def test_a_start_passes_the_ids_in_another_storage_and_names_a_newer_one(tmp_path, history):
    with Lasting(tmp_path, SITE) as cluster:
        cluster.up()
        cluster.kill()
        cluster.conf.write_text(f"{SITE}AccountingStorageFile={tmp_path / history}\n")
        assert "jobs up to 6" in "".join(cluster.up())
        assert sbatch(cluster, "--hold") == 7
        cluster.kill()
        with closing(sqlite3.connect(history)) as database:
            database.execute("PRAGMA user_version = 99")
        assert "format 99, from a newer rota" in "".join(cluster.up())
        assert sbatch(cluster, "--hold") == 8
        cluster.kill()
        cluster.conf.write_text(f"{SITE}AccountingStorageFile={tmp_path}/unmounted/a.db\n")
        with pytest.raises(RotaError, match=r"must not reuse its ids: .* there is no folder"):
            cluster.up()


@pytest.mark.cluster
def test_a_history_goes_to_postgres_and_back(history, postgres):  # noqa: F811
    url = postgres.new_database()
    invoke(copy_history, history, url)
    invoke(copy_history, url, "back.db")
    assert stored("back.db") == stored(history)


def test_a_backup_of_a_busy_cluster_is_of_one_moment(tmp_path):
    (tmp_path / "again").mkdir()
    with Lasting(tmp_path, FORGETFUL) as cluster:
        cluster.up()
        cluster.run("sacctmgr -i add account physics")
        with frozen_state(Home(cluster.home)) as facts:
            first = run_and_forget(cluster, 4)
            assert outcomes(cluster) == [first] and not stored(facts["location"])[0]
        eventually(lambda: len(stored(facts["location"])[0]), 1)
        array = sbatch(cluster, "--array=1-15%1 -o /dev/null")
        done = rota("backup", "--home", cluster.home, "again/home")
        assert done.returncode == 0, done.stderr
        with pytest.raises(RotaError, match="exists already"):
            invoke(backup, "--home", cluster.home, "again")
    assert (tmp_path / "again/home/conf/slurm.conf").read_text() == FORGETFUL
    cluster.conf.unlink()
    with Lasting(tmp_path / "again") as restored:
        restored.conf = None
        restored.up()
        assert outcomes(restored)[0] == first
        tasks = output(restored, f"sacct -nXP --array -j {array} -o JobID")
        assert sorted(tasks) == sorted(f"{array}_{task}" for task in range(1, 16))
        assert output(restored, "sacctmgr -nP show account physics format=account") == ["physics"]
    with pytest.raises(RotaError, match="no controller answers"):
        invoke(backup, "--home", cluster.home, "late")
    assert not list(tmp_path.glob(".backup-*"))


def test_sreport_counts_the_nodes_that_there_were_and_the_time_they_were_down(tmp_path):
    def seconds(start, end):
        period = f"start={moment(start)} end={moment(end)}"
        report = f"sreport -nP -t seconds cluster util {period} format=down,idle,reported,trescount"
        return output(cluster, report)

    def moment(when):
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(when))

    def a_second():
        """One that is wholly after what has been done, and before what comes next."""
        time.sleep(1 - time.time() % 1)
        start = int(time.time())
        time.sleep(1.05)
        return start, start + 1

    with Lasting(tmp_path, SITE) as cluster:
        cluster.up()
        cluster.run("scontrol update NodeName=n2 State=DRAIN Reason=fan")
        drained = a_second()
        cluster.run("scontrol update NodeName=n2 State=RESUME")
        cluster.kill()
        cluster.conf.write_text(SITE.replace("n[1-2]", "n[1-3]"))
        cluster.up()
        grown = a_second()
        assert (seconds(*drained), seconds(*grown)) == (["4|4|8|8"], ["0|12|12|12"])
