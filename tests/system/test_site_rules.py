"""One job_submit.lua gives the same answers and the same jobs on rota as on real Slurm.

`site_rules/answers.txt` was recorded on Slurm 26.05. To record it again, run this file with
the path of a `slurm-lab`, a program that starts a throwaway Slurm: `up NAME CONF`, `run NAME
COMMAND...`, `down NAME`.
"""

import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SITE = Path(__file__).with_name("site_rules")
LAB = SITE.parents[2] / "benchmarks" / "slurm-lab"

SIZES = (
    *(
        "",
        "",
        "-N1",
        "-N2",
        "-N3",
        "-N1-2",
        "-N1-3",
        "-N1-2 --use-min-nodes",
        "-n4",
        "-c4",
        "-n4 -c2",
    ),
    *("-N2 -c3", "-N2 --ntasks-per-node=3", "--ntasks-per-node=2", "-n6 --ntasks-per-node=3"),
    *("-N1-2 --ntasks-per-node=3 -c2", "-N2 -n8 -O", "--mincpus=3", "-w n2", "-w n2,n3", "-x n1"),
    *(
        "--gres=gpu",
        "--gres=gpu:2",
        "--gres=gpu:a100:1 -N2",
        "--gres=gpu:4 -N2",
        "-G2",
        "-G a100:3",
    ),
    *(
        "--gpus-per-node=1",
        "--gpus-per-task=1 -n2",
        "-G1 --cpus-per-gpu=3",
        "-G2 --ntasks-per-gpu=2",
    ),
)
TIMES = (
    "",
    "",
    "-t 5",
    "-t 1:30",
    "-t 4:00:00",
    "-t 300",
    "-t 2-0",
    "-t 30-0",
    "-t 0",
    "-t 90 --time-min=20",
)
MEMORY = ("", "", "", "--mem=0", "--mem=2G", "--mem=750", "--mem-per-cpu=200", "--mem-per-cpu=2G")
PLACES = (*[""] * 9, "-p short", "-p long", "-p gpu", "-p gpu", "-p old", "-p nowhere")
OTHERS = (
    *(
        "-J sweep",
        "-J sweep",
        "-J XMRig",
        "-J 'two words'",
        "--comment=note",
        "-A closed",
        "-q high",
    ),
    *("--nice=7", "--nice=0", "--exclusive", "--exclusive=user", "-s", "--contiguous", "-C intel"),
    *(
        "-L matlab",
        "-L matlab:2,ansys:1",
        "--mail-type=END,FAIL",
        "--mail-type=ALL --mail-user=a@b.c",
    ),
    *(
        "--mail-type=BEGIN,TIME_LIMIT_80",
        "--reservation=course",
        "--reservation=gone",
        "-b 2099-01-01",
    ),
    *("--switches=1@10", "--threads-per-core=1", "--hint=nomultithread", "--ntasks-per-core=1"),
    *(
        "--sockets-per-node=1",
        "--cores-per-socket=2",
        "--spread-job",
        "--prefer=intel",
        "--wckey=k",
    ),
    *("-d singleton", "-H"),
)
BATCH_ONLY = (
    *(
        "-a 1-3",
        "-a 0-6:2%1",
        "-o out.%j",
        "-e /tmp/err -i in",
        "-D /tmp",
        "--requeue",
        "--no-requeue",
    ),
    *("--export=ALL,SITE_PROJECT=p7", "--export=SITE_TIME=2-0", "--kill-on-invalid-dep=yes"),
)
SCRIPTS = (
    "plain.sh",
    "plain.sh a b",
    "matlab.sh",
    "lines.sh",
    "--wrap true",
    "--wrap 'fluent avx512'",
)
CODES = (
    "1",
    "9999",
    "2014",
    "2066",
    "ESLURM_INVALID_LICENSES",
    "ESLURM_JOB_MISSING_SIZE_SPECIFICATION",
)
UPDATES = (
    *(
        "TimeLimit=50",
        "TimeLimit=100",
        "TimeLimit=400",
        "TimeLimit=5000",
        "Name=xmr",
        "Name=renamed",
    ),
    *(
        "MinCPUsNode=2",
        "Comment=new",
        "MinMemoryNode=900",
        "Partition=long,short",
        "Features='intel|fast'",
    ),
)
PRELUDE = r"""
export TZ=UTC
printf '#!/bin/sh\ntrue\n' > plain.sh
printf '#!/bin/sh\nmatlab -batch run\n' > matlab.sh
printf '#!/bin/sh\n#SBATCH --comment=lines --tmp=0\nmake avx512\n' > lines.sh
scontrol create reservation Reservation=course Nodes=n1 Users=$(id -un) \
  StartTime=2098-01-01 Duration=90 >/dev/null
submit() { id=$("$@" 2>said); status=$?; cat said
  echo "status $status"; [ -z "$id" ] || echo "id $id"; }
update() { [ -z "$id" ] || { scontrol update JobId=$id "$@" 2>&1; echo "status $?"; }; }
"""
LISTING = "squeue -h -o 'job %F|%K|%j|%P|%l|%m|%f|%W|%y|%n|%x|%v|%k'"


def commands():
    dice = random.Random(14)
    lines = [f"submit sbatch --parsable -J code-{code} plain.sh" for code in CODES]
    for _ in range(300):
        program = dice.choice(["sbatch --parsable"] * 8 + ["srun", "salloc"])
        batch = program.startswith("sbatch")
        options = [dice.choice(kind) for kind in (SIZES, TIMES, MEMORY, PLACES)]
        options += dice.sample(OTHERS + BATCH_ONLY * batch, dice.randrange(3))
        words = " ".join(filter(None, options))
        lines.append(f"submit {program} {words} {dice.choice(SCRIPTS) if batch else 'true x'}")
        if batch and " -a " not in f" {words}" and dice.random() < 0.4:
            lines.append(f"update {dice.choice(UPDATES)}")
    return [*lines, LISTING]


def answers(runner, folder):
    """What the commands print, with each job's id replaced by its place among those accepted."""
    script = "".join(f"echo {shlex.quote(f'$ {line}')}\n{line}\n" for line in commands())
    (folder / "requests.sh").write_text(PRELUDE + script)
    done = subprocess.run(
        [*runner, "bash", "requests.sh"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    places = {id: n for n, id in enumerate(re.findall(r"^id (\d+)", done.stdout, re.M), 1)}
    text = re.sub(r"(?m)(^id |job )(\d+)", lambda m: f"{m[1]}{places[m[2]]:03}", done.stdout)
    # rota says which options it ignores, and each of the two has advice of its own.
    lines = [
        line
        for line in text.splitlines()
        if not re.match(r"\w+: (ignoring|Warning|cluster conf)", line)
    ]
    listed = [line for line in lines if line.startswith("job ")]
    # Slurm keeps a job's licences and GRES as they were spelled, and rota writes each count.
    jobs = sorted(re.sub(r"(matlab|ansys|gres/gpu):1\b", r"\1", line) for line in listed)
    return lines[: len(lines) - len(listed)] + jobs


def answers_of_rota(folder):
    conf = shutil.copytree(SITE, folder / "site") / "slurm.conf"
    return answers([Path(sys.executable).with_name("rota"), "sandbox", "-f", conf, "--"], folder)


def answers_of_slurm(lab, folder):
    name = f"rules{os.getpid()}"
    try:
        subprocess.run([lab, "up", name, SITE / "slurm.conf"], check=True)
        return answers([lab, "run", name], folder)
    finally:
        subprocess.run([lab, "down", name], check=True)


@pytest.mark.slow
def test_rota_answers_as_slurm_did(tmp_path):
    assert answers_of_rota(tmp_path) == (SITE / "answers.txt").read_text().splitlines()


@pytest.mark.cluster
def test_rota_answers_as_a_real_slurm_does(tmp_path):
    if " 26.05." not in subprocess.getoutput("slurmctld -V"):
        pytest.skip("needs a real Slurm 26.05 first on PATH")
    (tmp_path / "slurm").mkdir()
    assert answers_of_rota(tmp_path) == answers_of_slurm(LAB, tmp_path / "slurm")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorded = answers_of_slurm(sys.argv[1], Path(scratch))
    (SITE / "answers.txt").write_text("\n".join(recorded) + "\n")
