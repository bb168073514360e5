"""A journal that is lost, damaged or out of date is refused, and `rota recover` mends the home."""

import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from rota.errors import RotaError
from rota_live.client import Refused
from rota_live.controller.loss import find_loss
from rota_live.home import Home
from rota_live.stored.journal import Journal
from rota_live.stored.offline import OfflineJournal
from support.live import GATE, PATIENCE, Lasting, eventually, rota, sbatch, text_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """One home at three moments: stopped, stopped later, and then killed."""
    folder = tmp_path_factory.mktemp("used")

    def keep(name):
        shutil.copytree(
            cluster.home,
            folder / name,
            ignore=shutil.ignore_patterns("*.sock", "spares", "ballast"),
        )

    with Lasting(folder) as cluster:
        for name, stop in (
            ("early", cluster.down),
            ("stopped", cluster.down),
            ("killed", cluster.kill),
        ):
            cluster.up()
            if name != "killed":
                cluster.wait(sbatch(cluster, "-o /dev/null"), PATIENCE)
                sbatch(cluster, "--hold")
            stop()
            keep(name)
    return folder


def cut(file, size):
    file.write_bytes(file.read_bytes()[:size])


HARMS = {
    "deleted": ("stopped", lambda file, early: file.unlink()),
    "folder deleted": ("stopped", lambda file, early: shutil.rmtree(file.parent)),
    "emptied": ("stopped", lambda file, early: cut(file, 0)),
    "one byte left": ("stopped", lambda file, early: cut(file, 1)),
    "one page left": ("stopped", lambda file, early: cut(file, 4096)),
    "cut in its last page": ("stopped", lambda file, early: cut(file, -9)),
    "older copy": ("stopped", lambda file, early: shutil.copy(early, file)),
    "emptied beside its log": ("killed", lambda file, early: cut(file, 0)),
    "log deleted": ("killed", lambda file, early: Path(f"{file}-wal").unlink()),
    "log cut short": ("killed", lambda file, early: cut(Path(f"{file}-wal"), 5000)),
    "older copy beside the log": ("killed", lambda file, early: shutil.copy(early, file)),
}


def harmed(used, home, harm):
    moment, do = HARMS[harm]
    shutil.copytree(used / moment, home)
    do(Home(home).journal, Home(used / "early").journal)


def contents(home):
    return {path.name: path.read_bytes() for path in home.glob("journal/*")}


@pytest.mark.parametrize("harm", HARMS)
def test_every_loss_is_found_without_changing_a_file(used, tmp_path, harm):
    harmed(used, home := tmp_path / "home", harm)
    before = contents(home)
    assert "the journal" in find_loss(Home(home))
    assert contents(home) == before


@pytest.mark.parametrize("harm", [harm for harm in HARMS if "log" not in harm])
def test_a_home_without_a_witness_is_protected_too(used, tmp_path, harm):
    """As 0.1.0 left it."""
    harmed(used, home := tmp_path / "home", harm)
    Home(home).witness.unlink()
    assert "the journal" in find_loss(Home(home))


@pytest.mark.parametrize("moment", ["stopped", "killed"])
@pytest.mark.parametrize("witness", [None, b"", b"\0" * 99])
def test_a_whole_journal_needs_no_witness(used, tmp_path, moment, witness):
    home = Home(shutil.copytree(used / moment, tmp_path / "home"))
    assert find_loss(home) == ""
    home.witness.unlink() if witness is None else home.witness.write_bytes(witness)
    assert find_loss(home) == ""


def test_a_first_start_that_failed_leaves_a_new_home(lasting):
    with pytest.raises(RotaError):
        lasting.up(overrides=("KillWait=soon",))
    lasting.up()
    assert sbatch(lasting, "--hold") == 1


def test_a_crash_at_any_commit_is_no_loss(tmp_path):
    """The log starts afresh several times on the way."""
    dice, home = random.Random(1), Home(tmp_path / "home")
    home.prepare()
    with closing(Journal(home.journal, home.witness)) as journal:
        for turn in range(40):
            journal.batch.facts |= {"engine": {"next_id": turn}, "clock": turn}
            journal.batch.jobs[dice.randrange(3)] = str(turn) * dice.choice([9, 10**5, 10**6])
            journal.commit()
            copy = tmp_path / "copy"
            shutil.copytree(home.path, copy, ignore=shutil.ignore_patterns("ballast"))
            assert find_loss(Home(copy)) == ""
            shutil.rmtree(copy)
        assert OfflineJournal(home.journal).facts(with_log=False)["commits"] > 9


@pytest.mark.parametrize(
    ("harm", "witness", "held", "next_id"),
    [
        ("deleted", True, [], 1000),
        ("emptied", False, [], 100_004),
        ("one page left", True, [], 1000),
        ("log deleted", True, [2, 4], 1000),
    ],
)
def test_a_lost_journal_is_not_taken_for_a_new_home(used, lasting, harm, witness, held, next_id):
    harmed(used, lasting.home, harm)
    with pytest.raises(RotaError, match=r"What is left: .* `rota recover --home"):
        lasting.up()
    words = ["recover", "--home", lasting.home]
    if not witness:
        Home(lasting.home).witness.unlink()
        assert "Name it with -f" in rota(*words).stderr
        words += ["-f", lasting.conf]
    assert rota(*words).returncode == 0
    lasting.conf = None
    lasting.up()
    assert [job.number for job in lasting.jobs()] == held
    assert lasting.job(3).state == "COMPLETED"
    with pytest.raises(Refused, match="ended too long ago"):
        lasting.submit("true", dependencies=[{"kind": "afterok", "job": 7}])
    assert lasting.wait(lasting.submit("true"), PATIENCE).number == next_id


def test_recovery_from_an_old_copy_kills_nothing_and_runs_nothing_twice(lasting):
    lasting.up()
    journal = Home(lasting.home).journal
    still = sbatch(lasting, "", f"echo still >> ran; {GATE}; exit 3")
    over = sbatch(lasting, "", "echo over >> ran; until [ -e end ]; do sleep 0.05; done; exit 1")
    after = sbatch(lasting, f"-d afternotok:{over}", "echo after >> ran")
    waiting = sbatch(lasting, f"-d afterany:{still}", "echo waiting >> ran")
    unknown = sbatch(lasting, "--hold", f"touch up; {GATE}; echo unknown >> ran; exit 4")
    eventually(lambda: sorted(text_of("ran").split()), ["over", "still"])
    assert rota("backup", "--home", lasting.home, "saved").returncode == 0
    Path("end").touch()
    lasting.wait(after, PATIENCE)
    lasting.run("sacctmgr -i add account physics")
    lasting.run(f"scontrol release {unknown}")
    eventually(Path("up").exists)
    lasting.down()
    shutil.copy("saved/journal/journal.db", journal)
    with pytest.raises(RotaError, match=rf"older copy.* not reported: {still}, {unknown}\."):
        lasting.up()

    said = rota("recover", "--home", lasting.home).stderr
    assert f"cancelled since: {waiting}\n" in said and f"journal: {unknown}." in said
    assert "nothing is missing" in rota("recover", "--home", lasting.home).stderr
    lasting.up()
    new = sbatch(lasting, "-N2", "echo new >> ran")
    eventually(lambda: f"job {unknown}, lost" in text_of(Home(lasting.home).log))
    assert lasting.job(new).state == "PENDING" and new > unknown
    assert "lost" in lasting.run("sinfo -hR -o %E").stdout
    assert "physics" in lasting.run("sacctmgr show account").stdout
    Path("go").touch()
    assert lasting.wait(new, PATIENCE).state == "COMPLETED"
    assert [lasting.wait(job, PATIENCE).exit_code for job in (still, over)] == [3, 1]
    assert "has ended: FAILED with exit code 4" in text_of(Home(lasting.home).log)
    assert [job.number for job in lasting.jobs()] == [waiting]
    assert "whether it has run since" in rota("why", "--home", lasting.home, str(waiting)).stdout
    lasting.run(f"scontrol release {waiting}")
    lasting.wait(waiting, PATIENCE)
    assert sorted(text_of("ran").split()) == ["after", "new", "over", "still", "unknown", "waiting"]


def test_a_backup_gives_no_id_again_and_runs_no_job_again_unasked(lasting, tmp_path):
    lasting.up()
    (tmp_path / "again").mkdir()
    jobs = [sbatch(lasting, "-N2 --exclusive", f"echo ran >> ran; {GATE}") for _ in range(2)]
    sbatch(lasting, "--hold")
    eventually(Path("ran").exists)
    assert rota("backup", "--home", lasting.home, "again/home").returncode == 0
    Path("go").touch()
    later = sbatch(lasting, "-N2 --exclusive")
    lasting.wait(later, PATIENCE)
    with Lasting(tmp_path / "again") as restored:
        assert "xargs scontrol release" in "".join(restored.up())
        assert text_of(restored.home / "held-jobs.txt").split() == list(map(str, jobs))
        eventually(lambda: restored.run("squeue -ho %r").stdout.split(), ["JobHeldUser"] * 3)
        assert sbatch(restored, "--hold") > later
        restored.run(f"scontrol release {jobs[1]}")
        assert restored.wait(jobs[1], PATIENCE).state == "COMPLETED"
    assert text_of("ran") == "ran\n" * 3
