"""Nothing is lost: kills, restarts, full disks and old journals."""

import errno
import getpass
import os
import resource
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from rota.errors import RotaError
from rota_live.client import Refused
from rota_live.home import Home
from rota_live.stored.journal import BALLAST, Journal
from support.live import CONF, GATE, PATIENCE, Lasting, background, eventually, sbatch, text_of

pytestmark = pytest.mark.slow


def raw_usage(cluster):
    return int(cluster.run("sshare -nP -A physics -o RawUsage").stdout.split()[0])


def test_a_kill_loses_no_job_status_account_or_usage(lasting):
    no_decay = "PriorityDecayHalfLife=0\nPriorityUsageResetPeriod=NONE\n"
    lasting.conf.write_text(f"{CONF}{no_decay}AccountingStorageEnforce=limits\n")
    lasting.up()
    with pytest.raises(Refused, match="Invalid account"):
        lasting.submit("true", account="physics")
    lasting.run("sacctmgr -i add account physics")
    lasting.run(f"sacctmgr -i add user {getpass.getuser()} account=physics defaultaccount=physics")
    early = sbatch(lasting, "-A physics", "sleep 2; exit 2")
    lasting.wait(early, PATIENCE)
    running = sbatch(lasting, "-A physics", f"echo ran >> marks; {GATE}; touch done; exit 5")
    command = ["sbatch", "-W", "--parsable", "-d", f"afternotok:{running}", "--wrap", "exit 9"]
    with background(command, env=lasting.environment(), stdout=subprocess.PIPE) as waiting:
        follower = int(waiting.stdout.readline())
        eventually(Path("marks").exists)
        lasting.run("sacctmgr -i modify account physics set fairshare=7")
        lasting.run("scontrol update NodeName=n2 State=DRAIN Reason=fan")
        lasting.run("scontrol update PartitionName=main MaxTime=99")
        usage = raw_usage(lasting)
        held = sbatch(
            lasting, "-H -a 3-9:3 -o a%a", "echo $SLURM_ARRAY_TASK_COUNT $KEPT", env={"KEPT": "yes"}
        )
        lasting.kill()
        Path("go").touch()
        eventually(Path("done").exists)
        lasting.up()
        assert waiting.wait(PATIENCE) == 9
    assert [lasting.job(job).exit_code for job in (early, running, follower)] == [2, 5, 9]
    assert text_of("marks") == "ran\n"
    assert raw_usage(lasting) >= usage > 0
    assert lasting.run("sshare -nP -A physics -o RawShares").stdout.split()[0] == "7"
    assert lasting.run("sinfo -h -n n2 -o '%E %l'").stdout == "fan 1:39:00\n"
    lasting.run(f"scontrol release {held}")
    lasting.wait_all(held, PATIENCE)
    assert text_of("a6") == "3 yes\n"
    assert sbatch(lasting, "-H") == held + 3


def test_after_a_reboot_lost_jobs_are_requeued_or_fail(lasting):
    lasting.up()
    again = sbatch(lasting, "", f"echo ran >> again; {GATE}")
    once = sbatch(lasting, "--no-requeue", f"echo ran >> once; {GATE}")
    eventually(lambda: text_of("again") + text_of("once"), "ran\nran\n")
    everything = psutil.Process(lasting.process.pid).children(recursive=True)
    for process in everything:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    lasting.kill()
    for process in everything:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    lasting.up()
    assert lasting.wait(once, PATIENCE).state == "NODE_FAIL"
    Path("go").touch()
    assert lasting.wait(again, PATIENCE).state == "COMPLETED"
    assert (text_of("again"), text_of("once")) == ("ran\nran\n", "ran\n")


def test_finished_jobs_leave_the_journal_and_ids_go_on(lasting):
    lasting.up(overrides=("MinJobAge=0",))
    array = sbatch(lasting, "-a 1-20 -o /dev/null")
    lasting.wait_all(array, PATIENCE)
    eventually(lambda: lasting.run("squeue -h -t all").stdout, "")
    assert [task.array_task for task in lasting.wait_all(array)] == list(range(1, 21))
    lasting.down()
    with closing(sqlite3.connect(Home(lasting.home).journal)) as journal:
        for table in ("jobs", "runs", "submissions"):
            assert journal.execute(f"SELECT * FROM {table}").fetchall() == []
    assert "no longer in force: --set MinJobAge=0" in lasting.up()
    assert sbatch(lasting, "-H") == array + 20


def test_while_the_journal_cannot_be_written_no_id_is_printed_and_nothing_starts(lasting):
    lasting.up()
    held = sbatch(lasting, "-H")
    unlimited = resource.prlimit(lasting.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(lasting.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
    command = ["sbatch", "--parsable", "--wrap", "touch ran"]
    with background(command, env=lasting.environment(), stdout=subprocess.PIPE) as caught:
        try:
            eventually(lambda: "cannot write" in "".join(lasting.status()["problems"]))
            for refused in ("sbatch --wrap true", f"scancel {held}"):
                assert "cannot save its state" in lasting.run(refused, check=False).stderr
            assert caught.poll() is None and not Path("ran").exists()
        finally:
            resource.prlimit(lasting.process.pid, resource.RLIMIT_FSIZE, unlimited)
        job = int(caught.stdout.read())
    assert lasting.wait(job, PATIENCE).state == "COMPLETED"
    assert lasting.job(held).state == "PENDING"


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=755", "none", disk]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_refuses_new_jobs_and_lets_the_others_end(small_disk):
    with Lasting(small_disk) as cluster:
        cluster.up()
        running = sbatch(cluster, "", f"touch up; {GATE}; exit 4")
        held = sbatch(cluster, "-H")
        eventually(Path("up").exists)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(2**25))
        with pytest.raises(Refused, match="No space left on device"):
            cluster.submit("true")
        Path("go").touch()
        assert cluster.wait(running, PATIENCE).exit_code == 4
        cluster.cancel(held)
        cluster.kill()
        (small_disk / "filler").unlink()
        cluster.up()
        assert [cluster.job(job).state for job in (running, held)] == ["FAILED", "CANCELLED"]
        assert cluster.wait(cluster.submit("true"), PATIENCE).state == "COMPLETED"


def test_a_file_system_without_fallocate_or_a_size_is_not_full(tmp_path, monkeypatch):
    """ramfs is both."""

    def unsupported(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(os, "posix_fallocate", unsupported)
    monkeypatch.setattr(os, "statvfs", lambda path: os.statvfs_result([4096] * 2 + [0] * 8))
    with closing(Journal(tmp_path / "journal.db")) as journal:
        assert journal.has_room(1000)
    assert (tmp_path / "ballast").stat().st_blocks * 512 >= BALLAST


def restore_sample(cluster, version):
    Home(cluster.home).prepare()
    sample = Path(__file__).with_name("journal-format-1.sql").read_text()
    with closing(sqlite3.connect(Home(cluster.home).journal)) as journal:
        journal.executescript(f"{sample}\nPRAGMA user_version = {version};")


def test_the_frozen_journal_of_format_1_opens(lasting):
    """Never regenerate the sample: it stands for the homes that people already have."""
    lasting.conf.write_text(CONF)
    restore_sample(lasting, 1)
    lasting.up()
    eventually(lambda: lasting.job(2).state, "NODE_FAIL")
    assert (lasting.job(1).state, lasting.job(1).exit_code) == ("FAILED", 3)
    queue = lasting.run("squeue -h -o '%i %j %u %a %r %l'").stdout
    assert queue == "3_[1-2] sweep ann physics JobHeldUser 30:00\n"
    assert lasting.run("scontrol write batch_script 3 -").stdout == "#!/bin/sh\necho sweep\n"
    assert lasting.run("sinfo -h -n n2 -o %E").stdout == "fan\n"
    assert lasting.run("sshare -nP -A physics -o RawShares").stdout.split()[0] == "7"
    assert sbatch(lasting, "-H") == 5
    lasting.down()
    with closing(sqlite3.connect(Home(lasting.home).journal)) as journal:
        assert journal.execute("PRAGMA user_version").fetchone() == (2,)  # which 0.1.0 refuses


def test_a_newer_or_damaged_journal_is_refused_and_left_alone(lasting):
    restore_sample(lasting, 99)
    before = Home(lasting.home).journal.read_bytes()
    with pytest.raises(RotaError, match="format 99"):
        lasting.up()
    assert Home(lasting.home).journal.read_bytes() == before
    Home(lasting.home).journal.write_bytes(b"not a database" * 100)
    with pytest.raises(RotaError, match="cannot be opened"):
        lasting.up()


def test_damage_past_the_journals_header_is_named(lasting):
    restore_sample(lasting, 1)
    file = Home(lasting.home).journal
    file.write_bytes(file.read_bytes().replace(b'{"id":3,', bytes(8)))
    with pytest.raises(RotaError, match=r"journal\.db: .* put back a backup"):
        lasting.up()


def test_a_moved_home_keeps_its_configuration_and_its_jobs_find_its_commands(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    with Lasting(tmp_path / "old") as old, Lasting(tmp_path / "new") as new:
        Home(old.home).prepare()
        old.conf = old.conf.rename(old.home / "slurm.conf")
        old.up()
        job = sbatch(old, "-H -o log", "command -v squeue")
        old.down()
        old.home.rename(new.home)
        new.conf = None
        new.up()
        new.run(f"scontrol release {job}")
        assert new.wait(job, PATIENCE).node_list == "n1"
        assert text_of("log") == f"{new.home}/bin/squeue\n"
