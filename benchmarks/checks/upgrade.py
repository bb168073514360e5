#!/usr/bin/env python3
"""What a release stored opens, whole, in the rota on PATH, and its running jobs carry on.

Usage: upgrade.py OLD_BIN      (the bin folder of an environment with the earlier release)

The old rota makes a home with accounts, a QOS, a reservation, a drained node, and finished,
waiting and running jobs. It also writes a replay's store and a sweep's record. The new one takes
over all three.
"""

import getpass
import json
import os
import sqlite3
import tempfile
import time
from pathlib import Path

from common import CONF, command_line, finish, run

ME = getpass.getuser()

SETUP = f"""
sacctmgr -i add account physics fairshare=30
sacctmgr -i add account optics parent=physics fairshare=7
sacctmgr -i add qos fast priority=50 maxwall=02:00:00
sacctmgr -i add user {ME} account=optics qos=normal,fast
sbatch --wait -J done -A optics --comment=kept --wrap 'srun true; sleep 2'
sbatch --wait -J failed --wrap 'exit 3' || true
scontrol create reservation reservationname=class starttime=now+30days duration=60 \\
    nodes=n2 users={ME}
scontrol update nodename=n2 state=drain reason=fans
sbatch -J running --wrap 'echo x >> started; until [ -e go ]; do sleep 0.2; done; exit 5'
KEPT=yes sbatch -J held --hold -A optics --qos=fast -t 10 --wrap 'echo $KEPT > held.txt'
sbatch -J after -d afternotok:3 --wrap 'echo after > after.txt'
sbatch -J array --hold -a 1-3%1 --wrap 'echo $SLURM_ARRAY_TASK_ID >> array.txt'
until [ -e started ]; do sleep 0.2; done
"""
QUESTIONS = [
    "sacct -nP -j 1,2 -o JobID,JobName,Account,State,ExitCode,Start,End,AllocTRES,Comment",
    "squeue -h -r -S i -o '%i %j %T %a %q %l %V %E'",
    "sacctmgr -nP show assoc format=Account,User,Fairshare,ParentName,QOS",
    "sacctmgr -nP show qos format=Name,Priority,MaxWall",
    "sinfo -h -N -n n2 -o '%N %E'",
    "scontrol -o show reservation | grep -oE '(ReservationName|StartTime|EndTime|Nodes)=[^ ]*'",
    "sshare -nP -A optics -o Account,RawUsage | awk -F'|' '{print $1, ($2 > 0)}'",
]
ENDING = """
touch go; scontrol release 4,6
for _ in $(seq 300); do [ -z "$(squeue -h)" ] && break; sleep 0.2; done
sacct -nPX -j 3 -o State,ExitCode; cat started held.txt after.txt; sort array.txt
[ "$(sbatch --parsable --hold --wrap true)" -gt 6 ] && echo new id
"""
EXPECTED = ["FAILED|5:0", "x", "yes", "after", "1", "2", "3", "new id"]


def shell(rota: object, folder: Path, script: str) -> str:
    enter = f'set -e; eval "$({rota} env --home home)"; '
    return run("bash", "-c", enter + script, cwd=folder).output


def home_faults(old: Path, folder: Path) -> list[str]:
    home = folder / "home"
    run(old, "up", "--home", home, "-f", CONF)
    rota: object = old
    try:
        shell(old, folder, SETUP)
        time.sleep(3)
        before = [shell(old, folder, question) for question in QUESTIONS]
        run(old, "down", "--home", home)
        run("rota", "up", "--home", home)
        rota = "rota"
        faults = [
            f"`{question[:24]}` gave {now!r} for {then!r}"
            for question, then in zip(QUESTIONS, before, strict=False)
            if (now := shell(rota, folder, question)) != then or not then.strip()
        ]
        ending = shell(rota, folder, "set +e\n" + ENDING + "true").splitlines()
        return faults + [f"the jobs ended with {ending}"] * (ending != EXPECTED)
    finally:
        (folder / "go").touch()
        os.system(f"{rota} down --cancel-jobs --home {home} >/dev/null 2>&1")


def file_faults(old: Path, folder: Path) -> list[str]:
    jobs = (
        {"at": 9 * n, "user": f"u{n % 3}", "args": "-n 4 -t 5", "runtime": 99} for n in range(40)
    )
    (folder / "w.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))
    site = ["w.jsonl", "-f", CONF]
    sweep = ["sweep", *site, "--vary", "PriorityWeightAge=0,9", "--workers", 1, "--resume", "runs"]
    run(old, "replay", *site, "--store", "old.db", cwd=folder)
    run(old, *sweep, cwd=folder)
    recorded = set((folder / "runs").read_text().splitlines()[1:])
    run("rota", *sweep, cwd=folder)
    kept = recorded and recorded <= set((folder / "runs").read_text().splitlines())
    run("rota", "copy-history", "old.db", "new.db", cwd=folder)
    copied = sqlite3.connect(folder / "new.db").execute("select count(*) from jobs").fetchone()[0]
    lost = [f"{copied} of 40 stored jobs were copied"] * (copied != 40)
    return lost + ["the sweep's record lost runs"] * (not kept)


def main() -> tuple[bool, str]:
    parser = command_line(__doc__)
    parser.add_argument("old_bin", type=Path)
    old = parser.parse_args().old_bin.resolve() / "rota"
    with tempfile.TemporaryDirectory() as folder:
        faults = home_faults(old, Path(folder)) + file_faults(old, Path(folder))
    whole = "the home, its jobs, the store and the sweep all carry on"
    return not faults, "; ".join(faults) or whole


if __name__ == "__main__":
    finish(main)
