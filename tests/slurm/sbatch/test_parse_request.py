"""Options become a JobSpec. The messages and statuses are those of Slurm 26.05."""

import dataclasses
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota.model.request import Array, Dependency, Gres, JobSpec
from rota_slurm.getopt import Grammar
from rota_slurm.sbatch import OptionError, parse_request
from rota_slurm.sbatch.environment import VARIABLES
from rota_slurm.sbatch.options import grammar_of, options_of

PROGRAMS = ("sbatch", "srun", "salloc")

READINGS = {
    "-t 90": {"time_limit": 5400},
    "-t 2:01": {"time_limit": 180},
    "-t0-10:00": {"time_limit": 36000},
    "--time 168:00:00 --time-min=0:5:0": {"time_limit": 604800, "time_min": 300},
    "-t 0": {"time_limit": -1},
    "-t UNLIMITED": {"time_limit": -1},
    "--mem=1gb --tmp=512000K": {"memory": 1024, "min_tmp_disk": 500},
    "--mem=0": {"memory": 0},
    "--mem-per-cpu=0": {"memory": 0},
    "--mem-per-cpu=300 --mincpus=2": {"memory_per_cpu": 300, "min_cpus": 2},
    "--mem-per-gpu=2G --cpus-per-gpu=3": {"memory_per_gpu": 2048, "cpus_per_gpu": 3},
    "-N2": {"nodes": 2},
    "-N 2-2": {"nodes": 2},
    "-N 2-1k": {"nodes": 2, "max_nodes": 1024},
    "-N-4": {"nodes": 1, "max_nodes": 4},
    "-N 2-4 --use-min-nodes": {"nodes": 2},
    "-N 4,1": {"nodes": 1, "max_nodes": 4, "node_counts": (1, 4)},
    "-N 1-15:4": {"nodes": 1, "max_nodes": 13, "node_counts": (1, 5, 9, 13)},
    "-N 2-3:2": {"nodes": 2},
    "-N1 -w n[1-2]": {"nodes": 1, "node_list": ("n1", "n2")},
    "-n2 -w n[1-3]": {"nodes": 2, "tasks": 2, "node_list": ("n1", "n2", "n3")},
    "-N1-3 -n2 -w n[1-3]": {
        "nodes": 1,
        "max_nodes": 2,
        "tasks": 2,
        "node_list": ("n1", "n2", "n3"),
    },
    "-m arbitrary -w b,a*2,b": {
        "nodes": 2,
        "tasks": 4,
        "tasks_per_node": 2,
        "node_list": ("b", "a"),
    },
    "-m arbitrary -w b,a,b": {
        "nodes": 2,
        "tasks": 3,
        "cpus": 3,
        "min_cpus": 2,
        "node_list": ("b", "a"),
    },
    "-m plane=2 --propagate=stack --tres-bind=gres/gpu:closest": {},
    "--tres-per-task=cpu:4": {"cpus_per_task": 4},
    "-n3 -L x --tres-per-task=cpu=2,gres/gpu:a100=2,license/x=2": {
        "tasks": 3,
        "cpus_per_task": 2,
        "gres": (Gres("gpu:a100", 2, "task"),),
        "licenses": (("x", 1), ("x", 6)),
    },
    "--exclusive=allocation": {"exclusive": True},
    "-N4 -n2": {"nodes": 2, "tasks": 2},
    "-N1 -n4 --ntasks-per-node=2": {"nodes": 1, "tasks": 4},
    "--tasks=2 --cpus-per-t=3": {"tasks_per_node": 2, "cpus_per_task": 3},
    "-N2 -n64 -O": {"nodes": 2},
    "--hint=nomultithread": {"threads_per_core": 1},
    "--hint=nomultithread --ntasks-per-core=1": {"tasks_per_core": 1},
    "-w n[1-2],n1 -x m1": {"node_list": ("n1", "n2"), "exclude": ("m1",)},
    "-m cyclic:block --contiguous": {"distribution": "ROUND", "contiguous": True},
    "-m block": {"distribution": "FILL"},
    "--exclusive": {"exclusive": True},
    "-s --exclusive=user": {"exclusive": "user"},
    "--exclusive -s": {"oversubscribe": True},
    "--gres=gpu": {"gres": (Gres("gpu"),)},
    "--gres=gpu:2080_ti:2,disk:1k": {"gres": (Gres("gpu:2080_ti", 2), Gres("disk", 1024))},
    "--gres=gpu:a100": {"gres": (Gres("gpu:a100"),)},
    "--gres=gpu:0": {},
    "--gres=none": {},
    "-G a100:2 --gpus-per-task=1": {"gres": (Gres("gpu:a100", 2, "job"), Gres("gpu", 1, "task"))},
    "--gres=gpu:1 --gpus-per-node=2": {"gres": (Gres("gpu", 2),)},
    "-G2 --ntasks-per-gpu=3": {"gres": (Gres("gpu", 2, "job"),), "tasks": 6, "tasks_per_gpu": 3},
    "-n5 --ntasks-per-gpu=2": {"gres": (Gres("gpu", 3, "job"),), "tasks": 5, "tasks_per_gpu": 2},
    "-L a,b@db:2,a:3": {"licenses": (("a", 4), ("b@db", 2))},
    "-C '[a|b]' -p x,y": {"features": "[a|b]", "partition": "x,y"},
    "-A a -q q --reservation=r": {"account": "a", "qos": "q", "reservation": "r"},
    "-J 'a b' --comment=c --wckey=k": {"name": "a b", "comment": "c", "wckey": "k"},
    "--array=0-0": {"array": Array((0,))},
    "--array=[1-3]": {"array": Array((1, 2, 3))},
    "-a 9,0-6:3,3%2": {"array": Array((0, 3, 6, 9), 2)},
    "-d 7": {"dependencies": (Dependency("afterany", 7),)},
    "-d afterok:7:8_2,singleton": {
        "dependencies": (
            Dependency("afterok", 7),
            Dependency("afterok", 8, 2),
            Dependency("singleton"),
        )
    },
    "-d after:7+2?aftercorr:8_*": {
        "dependencies": (Dependency("after", 7, delay=120), Dependency("aftercorr", 8)),
        "any_dependency": True,
    },
    "--kill-on-invalid-dep=yes -H": {"kill_on_invalid_dependency": True, "hold": True},
    "--nice": {"nice": 100},
    "--nice=-5": {"nice": -5},
    "--requeue --no-requeue": {"requeue": False},
    "--begin=now+1minute --deadline=01:00": {"begin": 1060, "deadline": 3600},
    "--switches=1@10": {"switches": 1, "switch_wait": 600},
    "--total-cpus=9 --node-speed=2.5": {"cpus": 9, "min_speed": 2.5},
    "--node-os=5.10 --node-vmem=1G": {"min_os": "5.10", "min_virtual_memory": 1024},
    "--node-labels=a,b --data-sets=c": {"labels": ("a", "b"), "data_sets": ("c",)},
    "--affinity=a --anti-affinity=b": {"affinity": "a", "anti_affinity": "b"},
    "--mail-type=end,FAIL --mail-user=a --cluster=x -o %j.out": {
        "mail_types": ("END", "FAIL"),
        "mail_user": "a",
    },
    "/usr/bin/sbatch -n2 jobs/fit.sh -n3 --bogus": {"tasks": 2, "name": "fit.sh"},
    "sbatch -n2 --wrap=sleep 100": {"tasks": 2, "name": "wrap"},
    "srun --pty -n2 bash -l": {"tasks": 2, "name": "bash", "type": "interactive"},
    "salloc": {"name": "interactive", "type": "interactive"},
}


@pytest.mark.parametrize("line", READINGS)
def test_readings(line):
    expected = JobSpec(**{"user": "ann", "type": "batch", "name": "sbatch", **READINGS[line]})
    assert parse_request(line, user="ann", now=1000) == expected


def test_every_field_has_an_option():
    reached = {name for fields in READINGS.values() for name in fields}
    assert {field.name for field in dataclasses.fields(JobSpec)} - reached == {
        "user",
        "groups",
        "extra",
        "priority",
        "site_factor",
    }


def test_a_repeated_line_follows_the_clock_and_the_user():
    first, second = (parse_request("-b now+5", user=u, now=t) for u, t in [("ann", 0), ("bob", 9)])
    assert (first.begin, second.begin, second.user) == (5, 14, "bob")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--cpus=3", 255, "possibilities: '--cpus-per-gpu' '--cpus-per-task'"),
        ("-N abc", 255, 'error: "abc" is not a valid node count'),
        ("-N 4-2", 255, "Maximum node count 2 is less than minimum node count 4"),
        ("-n 0", 1, 'Invalid numeric value "0" for --ntasks.'),
        ("-c 99999999999", 1, "Invalid numeric value"),
        ("--mem=1.5G", 255, "Invalid --mem specification"),
        ("--time=<hh:mm>", 255, "Invalid --time specification"),
        ("--begin=x", 255, "Invalid --begin specification"),
        ("--nice=99999999999", 255, "out of range (+/- 2147483645)"),
        (f"--signal={signal.SIGUSR1.value}@99999", 255, "Invalid --signal specification"),
        ("--mail-type=foo", 255, "Invalid --mail-type specification"),
        ("--exclusive=foo", 255, "Invalid --exclusive specification"),
        ("-t5 --time-min=10", 1, "submission failed: Invalid time-min specification"),
        ("--array=5-1", 1, "submission failed: Invalid job array specification"),
        ("--array=1-5:0", 1, "Invalid job array specification"),
        ("--array=0-9999999999", 1, "not below MaxArraySize"),
        ("-d afterok:x", 1, "submission failed: Job dependency problem"),
        ("-d afterok:", 1, "Job dependency problem"),
        ("-d afterok:1,afterok:2?afterok:3", 1, "not both"),
        ("--gres=gpu:x:y", 1, "error: Invalid generic resource (gres) specification"),
        ("-c2 --cpus-per-gpu=2", 1, "mutually exclusive"),
        ("-L a:x", 1, "Invalid license specification"),
        ("-N 0,2", 255, "is not a valid node count"),
        ("-N ,", 255, "is not a valid node count"),
        ("-N 1-999999999:2", 255, "a list may have 1000 items"),
        ("-w n1*999999999", 1, "a list may name 100000 nodes"),
        ("-c2 --tres-per-task=cpu=2", 1, "fatal: You can not have --tres-per-task=cpu= and"),
        ("--tres-per-task=mem=4", 1, "fatal: Invalid TRES for --tres-per-task: mem"),
        ("--tres-per-task=cpu=0", 1, "fatal: Invalid --tres-per-task=cpu=0"),
        ("-m plane", 255, "give a size"),
        ("-m arbitrary", 1, "you need to specify a nodelist"),
        ("-m arbitrary -w a,b -N2", 1, "--nodes is incompatible"),
        ("-m arbitrary -w a,b -n3", 1, "Task count specification invalid"),
        ("--propagate=foo", 255, "'FOO' is not ALL, NONE or one of"),
        ("--bb=x", 1, "rota has no burst buffers"),
        ("--cluster-constraint=x", 1, "rota has no federations"),
        ("-w n[1-", 1, "Invalid node name specified"),
        ("--mem=1G --mem-per-cpu=1G", 1, "fatal: --mem, --mem-per-cpu, and --mem-per-gpu are"),
        ("--container=x", 1, "--container is not supported"),
        ("-n1 : -n2", 1, "heterogeneous jobs are not supported"),
        ("-J 'open", 1, "no closing quotation"),
        ("-J " + "x" * 2000, 1, "name: String should have at most 1024"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(line, status, message):
    with pytest.raises(OptionError) as raised:
        parse_request(line, user="ann")
    assert message in raised.value.report("sbatch")
    assert raised.value.status == status


def test_the_sites_array_limit_holds():
    assert parse_request("-a 0-9", user="ann", max_array_size=10).array.tasks[-1] == 9
    for tasks in ("10", "0-9,0-9,0-9"):
        with pytest.raises(OptionError, match="Invalid job array"):
            parse_request(["-a", tasks], user="ann", max_array_size=10)


@pytest.mark.parametrize("program", PROGRAMS)
def test_own_options_break_no_abbreviation(program):
    theirs = [option for option in options_of(program).values() if option.support != "own"]
    slurm = Grammar(option.spelling for option in theirs)
    checked = 0
    for option in theirs:
        for length in range(1, len(option.name)):
            words = [f"--{option.name[:length]}", "1"]
            try:
                meant = slurm.parse(words)
            except OptionError:
                continue
            assert grammar_of(program).parse(words) == meant
            checked += 1
    assert checked > 200


@pytest.mark.parametrize("program", PROGRAMS)
def test_variables_stand_for_options_that_exist(program):
    assert set(VARIABLES[program].values()) <= {*options_of(program), "segment"}  # a plugin's


PIECES = ["0", "1", "7", "9" * 12, "9" * 5000, *"-:,%[]@+?_=./ kG²\udcff", "gpu", "now", "after"]
VALUES = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
NAMES = [name for name, option in options_of("sbatch").items() if option.support in ("yes", "own")]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(VALUES)
def test_any_value_gives_a_request_or_a_message(value):
    for name in NAMES:
        try:
            assert parse_request([f"--{name}={value}"], user="ann", max_array_size=99).user == "ann"
        except OptionError as error:
            assert error.report("sbatch").startswith("sbatch: ")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9), st.integers(1, 4)), min_size=1))
def test_an_array_is_the_union_of_its_ranges(ranges):
    text = ",".join(f"{first}-{first + span}:{step}" for first, span, step in ranges)
    tasks = {task for first, span, step in ranges for task in range(first, first + span + 1, step)}
    assert parse_request(["-a", text], user="ann").array.tasks == tuple(sorted(tasks))
