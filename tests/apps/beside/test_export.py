import gzip
import json
import re
import time
from pathlib import Path

import pytest

from rota.errors import InputError
from rota_beside.export import command_lines
from rota_beside.export.folder import write_export
from rota_beside.export.pseudonyms import Pseudonyms
from rota_beside.slurm import Slurm, SlurmError
from rota_replay import replay
from support.cli import rota
from support.listed_slurm import ListedSlurm, rows_of, unix

ROOT = Path(__file__).parents[3]
SITE, SHARED = ROOT / "examples" / "site", ROOT.parent / "shared"
SINCE = "2025-03-03"
DAY = 86400
OWNERS = {(job["Account"], job["User"]) for job in rows_of((SITE / "history.txt").read_text())}
ASSOCIATIONS = "Account|User|ParentName|Share\nroot|||1\n" + "".join(
    [f"{name}||root|{len(name)}\n" for name in sorted({account for account, _ in OWNERS})]
    + [f"{account}|{user}||1\n" for account, user in sorted(OWNERS)]
)
needs_shared = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="there is no ../shared")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Sets the present, which is at first a fortnight into the example's history."""
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.delenv("SLURM_CONF", raising=False)

    def set_to(moment):
        monkeypatch.setattr(time, "time", lambda: int(unix(moment)))

    set_to("2025-03-17T00:00:00")
    return set_to


@pytest.fixture
def slurm():
    jobs = rows_of((SITE / "history.txt").read_text())[:250]
    return ListedSlurm(SITE / "slurm.conf", jobs, assoc=ASSOCIATIONS)


def export(slurm, folder, since=SINCE, anonymise=False):
    return write_export(slurm, folder, since, anonymise, lambda text: None)


def contents(folder):
    files = [path.read_bytes() for path in folder.iterdir()]
    return b"".join(gzip.decompress(f) if f[:2] == b"\x1f\x8b" else f for f in files).decode()


def starts(history, **options):
    return [(job["submit"], job["start"]) for job in replay(history, **options).jobs()]


def test_a_folder_replays_as_the_files_do_with_or_without_its_names(slurm, tmp_path):
    made, count = export(slurm, tmp_path / "plain")
    export(slurm, tmp_path / "hidden", anonymise=True)
    (tmp_path / "assoc.txt").write_text(ASSOCIATIONS)
    whole = tmp_path / "history.txt"
    whole.write_text("".join((SITE / "history.txt").read_text().splitlines(True)[:251]))
    direct = starts(whole, conf=SITE / "slurm.conf", accounts=tmp_path / "assoc.txt")
    assert count == 250 and sum(submit < start for submit, start in direct) > 50
    assert starts(tmp_path / "plain") == direct == starts(tmp_path / "hidden")
    assert "physics" in contents(tmp_path / "plain")
    assert not any(name in contents(tmp_path / "hidden") for name in ("physics", "gus", "lab.sh"))
    assert {path.name for path in tmp_path.iterdir()} == {
        "plain",
        "hidden",
        whole.name,
        "assoc.txt",
    }
    assert any(gap.startswith("qos, since") and "denied" in gap for gap in made.missing)


@pytest.mark.parametrize(
    "command", [["replay"], ["compare", "--with", "PriorityWeightAge=0"], ["forecast"], ["report"]]
)
def test_commands_take_the_folder_and_say_what_it_lacks(slurm, tmp_path, command):
    slurm.jobs = slurm.jobs[:40]
    export(slurm, tmp_path / "site")
    done = rota(command[0], tmp_path / "site", *command[1:], "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)
    assert "The export lacks qos" in done.stderr and "inferred" not in done.stderr


def test_an_export_from_the_middle_starts_warm(slurm, tmp_path):
    export(slurm, tmp_path / "site", "2025-03-05T12:00")
    summary = json.loads(rota("replay", tmp_path / "site", "--json").stdout)
    assert summary["adjusted_by_cause"]["were running at the start"] > 0
    for name in ("export.json", "history.txt.gz", "slurm.conf"):
        done = rota("report", tmp_path / "site", "--report", tmp_path / "site" / name)
        assert "already uses it" in done.stderr


def test_it_asks_a_day_at_a_time_and_goes_on_after_a_failure(slurm, tmp_path, monkeypatch):
    export(slurm, tmp_path / "whole")
    periods = [
        [int(unix(c[c.index(o) + 1])) for o in ("-S", "-E")] for c in slurm.calls if "-S" in c
    ]
    assert len(periods) == 14 and all(end - start <= DAY for start, end in periods)
    answer = slurm.sacct

    def fails_on_the_fourth_day(command):
        if "2025-03-06T00:00:00" in command and "2025-03-07T00:00:00" in command:
            raise SlurmError("sacct failed: Connection refused")
        return answer(command)

    with monkeypatch.context() as patch, pytest.raises(SlurmError, match="go on from here"):
        patch.setattr(slurm, "sacct", fails_on_the_fourth_day)
        export(slurm, tmp_path / "again")
    assert not (tmp_path / "again").exists()
    slurm.calls.clear()
    export(slurm, tmp_path / "again")
    assert sum("-S" in call for call in slurm.calls) == 11
    assert sorted(contents(tmp_path / "again")) == sorted(contents(tmp_path / "whole"))


@pytest.mark.parametrize("anonymise", [False, True])
def test_no_password_or_key_is_copied(slurm, tmp_path, anonymise):
    (tmp_path / "slurm.conf").write_text(
        f"Include {SITE / 'slurm.conf'}\nInclude more.conf\n"
        "#StoragePass=hunter2\nKillWait=7 # hunter2\n"
    )
    (tmp_path / "more.conf").write_text(
        "AccountingStoragePass=hunter2\nJobCompLoc=https://me:hunter2@db/jobs\n"
        "AuthAltParameters=jwt_key=/hunter2\nSlurmctldParameters=api_token=hunter2\n"
    )
    lines = ["sbatch -N2 --export=K=hunter2 a.sh --pin hunter2", "sbatch --wrap login hunter2"]
    lines += ["srun --container-image=me:hunter2@hub tool", "sbatch --db-password=hunter2 a.sh"]
    jobs = [job | {"SubmitLine": line} for job, line in zip(slurm.jobs, lines, strict=False)]
    export(ListedSlurm(tmp_path / "slurm.conf", jobs), tmp_path / "out", anonymise=anonymise)
    text = contents(tmp_path / "out")
    assert "hunter2" not in text and "KillWait=7" in text and "--nodes=2" in text


def test_a_jobs_text_cannot_break_a_row(slurm, tmp_path):
    name = 'a|b,"c"\n1002|x'
    slurm.jobs = [slurm.jobs[0] | {"JobName": name, "Comment": "x\ny"}, slurm.jobs[1]]
    export(slurm, tmp_path / "out")
    assert len(starts(tmp_path / "out")) == 2


def test_what_names_an_owner_is_replaced_wherever_it_stands(slurm, tmp_path):
    conf = tmp_path / "slurm.conf"
    conf.write_text(
        "NodeName=c[01-20] CPUs=32 RealMemory=128000 Comment=physics\nProlog=/home/gus/prolog\n"
        "PartitionName=teaching_own Nodes=ALL AllowAccounts=teaching AllowGroups=physics\n"
    )
    line = "sbatch -p teaching_own -A teaching -o /home/gus/out --comment=physics --mail-user=gus a"
    job = slurm.jobs[0] | {"Partition": "teaching_own", "SubmitLine": line}
    event = "NodeName|TimeStart|TimeEnd|State|Reason\nc20|1742000000|1742000100|DRAIN|gus|did it\n"
    users = "User|Def Acct\ngus|teaching\n"
    listed = ListedSlurm(conf, [job], assoc=ASSOCIATIONS, event=event, user=users)
    export(listed, tmp_path / "out", anonymise=True)
    assert not any(name in contents(tmp_path / "out") for name in ("physics", "gus", "teaching"))
    assert starts(tmp_path / "out")[0][1] is not None
    assert "Def Acct" in contents(tmp_path / "out")
    assert "Without start=" not in rota("replay", tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("sbatch -N 2 -J my job -t5 run.sh -n 9", "sbatch --nodes=2 --time=5 script"),
        ("sbatch -d afterok:7 -H --mail-type=END a", "sbatch --dependency=afterok:7 --hold script"),
        ("/usr/bin/srun --pty --exclusive bash", "srun --exclusive script"),
        ("", ""),
    ],
)
def test_a_command_line_keeps_what_bears_on_scheduling(line, kept):
    assert command_lines.reduced(line, "", "my job")[0] == kept


def test_a_short_name_counts_only_as_a_whole_word():
    names = Pseudonyms({"account": ["ai"]})
    assert [names.of("partition", name) == name for name in ("main", "ai_gpu")] == [True, False]


def test_private_data_is_named(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    slurm.listings |= {"format=AdminLevel": "None\n", "configuration": "PrivateData = jobs,usage"}
    missing = export(slurm, tmp_path / "out")[0].missing
    assert sum("PrivateData" in gap for gap in missing) == 2


def test_bad_requests_are_refused_at_once(slurm, tmp_path, monkeypatch):
    (tmp_path / "precious").write_text("mine")
    for folder, since in (
        (tmp_path, SINCE),
        (tmp_path / "a", "soon"),
        (tmp_path / "a", "2031-01-01"),
    ):
        with pytest.raises(InputError):
            export(slurm, folder, since)
    with pytest.raises(InputError, match=r"22\.05 and later"):
        export(ListedSlurm("", [], config="SLURM_VERSION = 21.08.8\n"), tmp_path / "a")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="login node"):
        export(Slurm(), tmp_path / "a")
    assert "rota export" in rota("replay", tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["precious"]


def test_a_run_of_slurm_26_05_replays_the_same_from_its_export(tmp_path, clock):
    run = ROOT / "benchmarks" / "recordings" / "runs" / "26.05" / "outages"
    clock("2026-12-30T02:00:00")
    files = {"qos": "qos.txt", "event": "events-2.txt", "reservation": "reservations-2.txt"}
    listings = {kind: (run / name).read_text() for kind, name in files.items()}
    slurm = ListedSlurm(run / "slurm.conf", rows_of((run / "sacct-2.txt").read_text()), **listings)
    export(slurm, tmp_path / "plain", "now-1days")
    export(slurm, tmp_path / "hidden", "now-1days", anonymise=True)
    given = {"events": run / files["event"], "reservations": run / files["reservation"]}
    direct = starts(run / "sacct-2.txt", conf=run / "slurm.conf", qos=run / "qos.txt", **given)
    assert starts(tmp_path / "plain") == starts(tmp_path / "hidden") == direct


@needs_shared
def test_the_listings_of_slurm_26_05_are_exported(tmp_path, clock):
    data = SHARED / "data" / "slurm-26.05"
    clock("2026-12-30T00:33:30")
    files = {"config": "scontrol-config", "assoc": "sacctmgr-assoc", "qos": "sacctmgr-qos"}
    listings = {k: (data / f"{name}.txt").read_text() for k, name in files.items()}
    jobs = rows_of((data / "sacct-all.txt").read_text())
    slurm = ListedSlurm(
        data / "site.conf", jobs, sshare=(data / "sshare.txt").read_text(), **listings
    )
    export(slurm, tmp_path / "plain", "now-1days")
    export(slurm, tmp_path / "hidden", "now-1days", anonymise=True)
    assert starts(tmp_path / "plain") == starts(tmp_path / "hidden")
    assert len(starts(tmp_path / "plain")) == sum("." not in job["JobID"] for job in jobs)
    names = re.compile(r"\b(biology|games|train)")
    assert names.search(contents(tmp_path / "plain"))
    assert not names.search(contents(tmp_path / "hidden"))
