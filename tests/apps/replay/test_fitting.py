"""A job that ran holds what AllocTRES counts, by a request that also suits other hardware.

`recorded/awkward` has jobs run on real Slurm. Each one's name is its #SBATCH line.
"""

import csv
import gzip
import random
from pathlib import Path

import pytest

from rota_replay import replay
from rota_replay.fitting import AS_ASKED, EXCLUSIVE
from rota_replay.readers import read_history
from rota_slurm.tres import parse_tres
from support.sacct import row, table

AWKWARD = Path(__file__).parent / "recorded" / "awkward"
OUTAGES = Path(__file__).parents[3] / "benchmarks/recordings/runs/26.05/outages"
VERSIONS = ["22.05"]
COUNTED = ("node", "cpu", "mem", "gres/gpu")
SITE = """\
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
AccountingStorageTRES=gres/gpu
NodeName={}
PartitionName=batch Nodes=ALL Default=YES
"""
GPUS = "g[1-2] Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4"
ONE_CPU = "cpu=1,mem=100M,node=1"


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [job for job in csv.DictReader(file, delimiter="|") if "." not in job["JobID"]]


def counted(tres):
    return tuple((tres or {}).get(name, 0) for name in COUNTED)


def differences(rows, result):
    held = {job["id"]: counted(job["alloc_tres"]) for job in result.jobs()}
    pairs = ((job, counted(parse_tres(job["AllocTRES"]))) for job in rows if job["AllocTRES"])
    return {
        f"{job['JobID']}: {job['JobName']}": (held[job["JobID"]], real)
        for job, real in pairs
        if held[job["JobID"]] != real
    }


def ran(number, asked, held, nodes="g1", **cells):
    sizes = {"ReqCPUS": "", "ReqNodes": "", "ReqMem": "", "ReqTRES": asked, "AllocTRES": held}
    return row(number, **sizes | {"NodeList": nodes} | cells)


@pytest.fixture
def play(tmp_path):
    def play(nodes, *rows, settings=(), more=""):
        (tmp_path / "sacct").write_text(table(rows))
        (tmp_path / "slurm.conf").write_text(SITE.format(nodes) + more)
        site = {"conf": tmp_path / "slurm.conf", "settings": settings}
        return replay(tmp_path / "sacct", timezone="UTC", **site)

    return play


def held_by(result):
    return [counted(job["alloc_tres"]) for job in result.jobs()]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("form", ["txt", "json"])
def test_awkward_jobs_hold_what_they_held(version, form):
    rows = rows_of(AWKWARD / f"{version}.txt.gz")
    result = replay(AWKWARD / f"{version}.{form}.gz", conf=AWKWARD / "slurm.conf", timezone="UTC")
    assert len(rows) > 100
    assert differences(rows, result) == {}
    assert AS_ASKED not in result.summary["adjusted_by_cause"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "lacking",
    [
        "SubmitLine",
        "NodeList",
        "ReqTRES",
        "ReqCPUS ReqNodes ReqMem",
        "ReqCPUS ReqNodes ReqMem ReqTRES SubmitLine NodeList",
    ],
)
def test_awkward_jobs_hold_what_they_held_with_fewer_columns(tmp_path, version, lacking):
    rows = rows_of(AWKWARD / f"{version}.txt.gz")
    columns = [column for column in rows[0] if column not in lacking.split()]
    (tmp_path / "sacct").write_text(table(rows, columns=columns))
    assert differences(rows, replay(tmp_path / "sacct", conf=AWKWARD / "slurm.conf")) == {}


def test_every_job_of_a_recording_with_scripts_holds_what_it_held():
    site = {"accounts": OUTAGES / "accounts.cfg", "qos": OUTAGES / "qos.txt"}
    result = replay(OUTAGES / "sacct-2.txt", conf=OUTAGES / "slurm.conf", **site)
    rows = rows_of(OUTAGES / "sacct-2.txt")
    assert len(rows) > 200
    assert differences(rows, result) == {}


def test_they_also_do_on_the_cluster_that_is_inferred():
    assert differences(rows_of(OUTAGES / "sacct-2.txt"), replay(OUTAGES / "sacct-2.txt")) == {}


def test_replay_keeps_the_gpus_of_an_exclusive_job(play):
    job = ran(1, ONE_CPU, "cpu=16,gres/gpu=4,mem=1600M,node=1")
    assert held_by(play(GPUS, job)) == [(1, 16, 1600, 4)]


def test_replay_keeps_the_memory_of_each_node(play):
    job = ran(1, "cpu=32,mem=40G,node=1", "cpu=32,mem=80G,node=2", "g[1-2]")
    assert held_by(play(GPUS, job)) == [(2, 32, 80 * 1024, 0)]


def test_replay_does_not_double_memory_per_gpu(play):
    job = ran(1, "cpu=1,gres/gpu=6,mem=12G,node=1", "cpu=2,gres/gpu=6,mem=12G,node=2", "g[1-2]")
    assert held_by(play(GPUS, job)) == [(2, 2, 12 * 1024, 6)]


WHOLE = ONE_CPU, "cpu=16,gres/gpu=4,mem=1600M,node=1"
HALF_ASKED = "cpu=8,mem=1G,node=1", "cpu=16,mem=1G,node=1"
BY_NODE = "cpu=24,mem=6G,node=1", "cpu=24,mem=18G,node=3"
BY_CPU = "cpu=24,mem=24G,node=1", "cpu=24,mem=24G,node=3"
BY_GPU = "cpu=1,gres/gpu=6,mem=12G,node=1", "cpu=2,gres/gpu=6,mem=12G,node=2"
ON_ONE = "cpu=16,mem=16G,node=1", "cpu=16,mem=16G,node=1"
UNTYPED = "cpu=1,gres/gpu=1,mem=1G,node=1", "cpu=1,gres/gpu=1,gres/gpu:v100=1,mem=1G,node=1"


@pytest.mark.parametrize(
    ("totals", "nodes", "held"),
    [
        (WHOLE, "g1 CPUs=64 Gres=gpu:8", (1, 64, 6400, 8)),
        (WHOLE, "x1 CPUs=4", (1, 4, 400, 0)),
        (HALF_ASKED, "g1 CPUs=64", (1, 64, 1024, 0)),
        (BY_NODE, "x[1-3] CPUs=64", (3, 24, 18 * 1024, 0)),
        (BY_NODE, "x[1-2] CPUs=64", (1, 24, 6 * 1024, 0)),
        (BY_NODE, "x[1-9] CPUs=4", (6, 24, 36 * 1024, 0)),
        (BY_CPU, "x[1-9] CPUs=4", (6, 24, 24 * 1024, 0)),
        (BY_GPU, "x[1-4] CPUs=8 Gres=gpu:2", (3, 3, 12 * 1024, 6)),
        (ON_ONE, "x[1-2] CPUs=8", (2, 16, 16 * 1024, 0)),
        (UNTYPED, "x1 CPUs=8 Gres=gpu:h100:1", (1, 1, 1024, 1)),
    ],
)
def test_on_other_hardware_a_job_gets_what_its_request_comes_to(play, totals, nodes, held):
    assert held_by(play(f"{nodes} RealMemory=64000", ran(1, *totals))) == [held]


def test_what_is_assumed_and_what_cannot_be_held_are_counted(play):
    result = play("x[1-2] CPUs=16 RealMemory=64000", ran(1, *HALF_ASKED), ran(2, *BY_NODE, "a"))
    assert result.summary["adjusted_by_cause"] == {EXCLUSIVE: 1, AS_ASKED: 1}


def test_nodes_that_a_job_names_and_the_site_lacks_do_not_keep_it_from_running(play):
    lines = "sbatch -w old1 job.sh", "sbatch -x old2,g1 job.sh"
    jobs = play(GPUS, *(ran(n, *ON_ONE, SubmitLine=x) for n, x in enumerate(lines, 1))).jobs()
    assert [job["state"] for job in jobs] == ["COMPLETED"] * 2


def test_a_task_that_no_node_can_hold_is_not_split(play):
    job = ran(1, *ON_ONE, SubmitLine="sbatch -c 16 job.sh")
    assert next(play("x[1-2] CPUs=8 RealMemory=64000", job).jobs())["state"] == "REJECTED"


@pytest.mark.parametrize(
    ("held", "more", "cells"),
    [
        ("cpu=8,mem=8000M,node=1", "MaxMemPerCPU=1000\n", {}),
        ("cpu=8,mem=8000M,node=1", "SelectTypeParameters=CR_Socket_Memory\n", {}),
        ("cpu=8,mem=8000M,node=1", "", {"Exclusive": "NO"}),
        ("cpu=8,mem=8000M,node=1", "", {"SubmitLine": "sbatch --mincpus=8 job.sh"}),
        ("cpu=4,mem=8000M,node=1", "", {}),
    ],
)
def test_more_cpus_than_were_asked_for_need_not_be_a_whole_node(play, held, more, cells):
    result = play(GPUS, ran(1, "cpu=1,mem=8000M,node=1", held, **cells), more=more)
    assert held_by(result) == [counted(parse_tres(held))]


def test_a_job_was_not_exclusive_if_another_had_more_of_its_node(play):
    result = play(GPUS, ran(1, ONE_CPU, "cpu=8,mem=100M,node=1"), ran(2, *ON_ONE))
    assert held_by(result)[0] == (1, 8, 100, 0)


def test_a_job_was_not_exclusive_if_another_filled_a_node_like_its_own(play):
    result = play(GPUS, ran(1, ONE_CPU, "cpu=9,mem=100M,node=1", "g2"), ran(2, *ON_ONE))
    assert held_by(result)[0] == (1, 9, 100, 0)


def test_an_exclusive_job_runs_where_no_node_has_the_memory_for_all_of_its_cpus(play):
    job = ran(1, "cpu=2,mem=8000M,node=1", "cpu=16,mem=64000M,node=1")
    assert held_by(play("x1 CPUs=64 RealMemory=64000", job)) == [(1, 16, 64000, 0)]


def test_cpus_that_pay_for_memory_do_not_add_half_used_cores(play):
    job = ran(1, "cpu=18,mem=12345M,node=1", "cpu=18,mem=37035M,node=3", "c[1-3]")
    nodes = "c[1-3] Sockets=2 CoresPerSocket=6 ThreadsPerCore=2 RealMemory=93000"
    assert held_by(play(nodes, job, more="MaxMemPerCPU=3000\n")) == [(3, 18, 37035, 0)]


def inferred(tmp_path, *rows):
    (tmp_path / "sacct").write_text(table(rows))
    return replay(tmp_path / "sacct", timezone="UTC")


@pytest.mark.parametrize("name", ["all", "ALL", "gpu:long"])
def test_an_inferred_cluster_has_the_partitions_of_its_jobs(tmp_path, name):
    result = inferred(tmp_path, ran(1, *ON_ONE, Partition=name))
    assert held_by(result) == [(1, 16, 16 * 1024, 0)]


def test_an_inferred_node_has_each_gpu_once_and_room_for_the_shards_of_a_job(tmp_path):
    asked = "gres/gpu=2", "gres/gpu=2,gres/gpu:a100=2", "gres/shard=3"
    rows = [
        ran(n, f"{ONE_CPU},{gres}", f"{ONE_CPU},{gres}", submit=9000 * n, start=9000 * n)
        for n, gres in enumerate(asked, 1)
    ]
    assert {job["state"] for job in inferred(tmp_path, *rows).jobs()} == {"COMPLETED"}
    assert "Gres=gpu:a100:2,shard:6\n" in read_history(tmp_path / "sacct").inferred_conf


def test_whole_cores_are_not_taken_for_whole_nodes_when_threads_are_turned_off(play):
    rows = ran(1, *HALF_ASKED), ran(2, ONE_CPU, "cpu=2,mem=200M,node=1")
    assert held_by(play("g1 CPUs=64 RealMemory=64000", *rows))[0] == (1, 16, 1024, 0)


@pytest.mark.parametrize(
    ("rule", "lifted"),
    [
        ("SelectType=select/linear\nSelectTypeParameters=CR_Memory", "SelectType=select/cons_tres"),
        ("PartitionName=p Nodes=ALL OverSubscribe=EXCLUSIVE", "PartitionName=p OverSubscribe=NO"),
    ],
)
def test_whole_nodes_that_the_site_imposed_go_with_its_rule(play, rule, lifted):
    partition = "p" if "=p " in rule else "batch"
    job = ran(1, "cpu=2,mem=1G,node=1", "cpu=16,mem=1G,node=1", Partition=partition)
    assert held_by(play(GPUS, job, more=rule)) == [(1, 16, 1024, 4 * (partition == "p"))]
    assert held_by(play(GPUS, job, more=rule, settings=[lifted])) == [(1, 2, 1024, 0)]


def test_an_exclusive_job_may_use_nodes_that_are_added(play):
    added = "NodeName=new CPUs=64 RealMemory=64000", "PartitionName=batch Nodes+=new"
    result = play(GPUS, *(ran(n, *WHOLE) for n in (1, 2, 3)), settings=added)
    assert sorted(cpus for _, cpus, _, _ in held_by(result)) == [16, 16, 64]


def test_without_alloctres_the_node_list_counts_the_nodes(tmp_path):
    job = row(1, ReqCPUS="6", ReqMem="1Gn", NodeList="g[1-2]")
    (tmp_path / "sacct").write_text(table([job], columns=[c for c in job if "TRES" not in c]))
    (tmp_path / "slurm.conf").write_text(SITE.format(GPUS))
    assert held_by(replay(tmp_path / "sacct", conf=tmp_path / "slurm.conf")) == [(2, 6, 2048, 0)]


def test_no_command_line_changes_what_a_job_holds(play):
    """A script's options, a job_submit plugin or scontrol may all contradict the line."""
    rng = random.Random(1)
    options = [
        *("-N1", "-N 2", "-N1-2", "-n3", "-n 12", "-c2", "-c 5", "--ntasks-per-node=3", "--mem=3G"),
        *("--mem-per-cpu=700", "--mem-per-gpu=1G", "--cpus-per-gpu=2", "--hint=nomultithread"),
        *("--mincpus=3", "--ntasks-per-core=1", "-O", "--novel 7"),
    ]
    of_gpus = ["--gres=gpu:1", "--gpus=3", "--gpus-per-task=1", "--gpus-per-node=a100:2"]
    rows = []
    for number in range(1, 301):
        nodes = rng.randint(1, 2)
        cpus, gpus = rng.randint(nodes, 16 * nodes), rng.choice([0, rng.randint(nodes, 4 * nodes)])
        memory = rng.choice([nodes, cpus, gpus or cpus]) * rng.randint(1, 999)
        totals = f"cpu={cpus},gres/gpu={gpus},mem={memory}M,node="
        line = " ".join(["sbatch", *rng.sample(options + of_gpus * bool(gpus), 3), "job.sh"])
        asked = f"{totals}{rng.choice([1, nodes])}"
        rows.append(ran(number, asked, f"{totals}{nodes}", "", SubmitLine=line))
        rows[-1]["JobName"] = line.replace(" ", "_")
    assert differences(rows, play(GPUS, *rows)) == {}


def test_a_comment_in_a_history_reaches_the_policies(play, tmp_path):
    (tmp_path / "p.py").write_text(
        "from rota.api import Reject, hookimpl\n\n@hookimpl\ndef rota_job_submit(request):\n"
        "    return Reject('seen') if request.comment == 'flexible' else None\n"
    )
    cells = {"SubmitLine": "sbatch --comment=flexible job.sh"}, {}, {"Comment": "flexible"}
    rows = [ran(n, ONE_CPU, ONE_CPU, **{"Comment": ""} | c) for n, c in enumerate(cells, 1)]
    jobs = play(GPUS, *rows, more=f"Policies={tmp_path}/p.py\n").jobs()
    assert [job["state"] for job in jobs] == ["REJECTED", "COMPLETED", "REJECTED"]


def test_an_unknown_option_in_a_submit_line_hides_no_other(play):
    nice = ran(1, ONE_CPU, ONE_CPU, SubmitLine="sbatch --novel 1 --nice=77 run.sh")
    result = play(GPUS, nice, ran(2, ONE_CPU, ONE_CPU), settings=["PriorityType=priority/basic"])
    first, second = result.jobs()
    assert first["priority"] < second["priority"]


@pytest.mark.parametrize(
    ("options", "nodes", "cpus"),
    [
        ("-N1 -w n[1-3] -n4", 1, 4),
        ("-N1,3 --ntasks-per-node=2", 3, 6),
        ("-n2 --tres-per-task=cpu=4", 1, 8),
        ("-m arbitrary -w n1,n2,n1,n2", 2, 4),
    ],
)
def test_the_options_of_current_scripts_keep_their_allocation(tmp_path, options, nodes, cpus):
    tres = f"cpu={cpus},mem={cpus * 100}M,node={nodes}"
    cells = {"ReqCPUS": str(cpus), "ReqMem": "100Mc", "AllocTRES": tres}
    job = row(1, **cells, NodeList=f"n[1-{nodes}]", SubmitLine=f"sbatch {options} job.sh")
    (tmp_path / "history").write_text(table([job]))
    (tmp_path / "site.conf").write_text(SITE.format("n[1-4] CPUs=8 RealMemory=8000"))
    (replayed,) = replay(tmp_path / "history", conf=tmp_path / "site.conf").jobs()
    assert counted(replayed["alloc_tres"]) == (nodes, cpus, cpus * 100, 0)


def test_max_nodes_strands_no_recorded_job_for_its_tasks(play, tmp_path):
    two = "cpu=8,mem=800M,node=2"
    job = ran(1, "cpu=8,mem=800M,node=1", two, "g[1-2]")
    result = play(GPUS, job, settings=["PartitionName=batch MaxNodes=1"])
    assert [counted(job["alloc_tres"])[:2] for job in result.jobs()] == [(1, 8)]
    (tmp_path / "a.swf").write_text("1 0 -1 60 20 -1 -1 20 60 -1 1 1 1 1 1 1 -1 -1\n")
    limit = ["PartitionName=batch MaxNodes=2"]
    result = replay(tmp_path / "a.swf", conf=tmp_path / "slurm.conf", settings=limit)
    assert [counted(job["alloc_tres"])[:2] for job in result.jobs()] == [(2, 20)]
