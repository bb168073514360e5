"""Scripts, the environment, and what the live commands need beyond the request."""

import shlex
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_slurm.sbatch import (
    STDIN,
    FileNeeded,
    HelpRequested,
    OptionError,
    WarningSignal,
    parse_submission,
)
from rota_slurm.sbatch.options import Option


def parse(line, files=None, **env):
    program, *args = shlex.split(line)
    return parse_submission(program, args, user="ann", now=0, env=env, files=files or {})


def script(*lines):
    return {"job.sh": "\n".join(["#!/bin/sh", *lines, ""]).encode()}


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([], "job.sh"),
        (['#SBATCH -c3 --job-name="two words"\t## -J no'], "two words"),
        (["#SBATCH -J a#b"], "a"),
        (["#SBATCH -J 'a#b' # it's fine"], "a#b"),
        (["#SBATCH -J \\$HOME"], "$HOME"),
        (["#SBATCH-J glued"], "glued"),
        (["#SBATCH -J", "#SBATCH next"], "next"),
        (["#SBATCH -J first", "", "  # note", "#SBATCH -J second"], "second"),
        (["#SBATCH -J early", "true", "#SBATCH -J late"], "early"),
        (["##SBATCH -J off", " #SBATCH -J indented", "# SBATCH -J spaced"], "job.sh"),
    ],
)
def test_directives(lines, name):
    assert parse("sbatch job.sh", script(*lines)).spec.name == name


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n"), max_size=20))
def test_any_text_can_be_quoted_in_a_directive(text):
    quoted = text.replace("\\", "\\\\").replace('"', '\\"')
    assert parse("sbatch job.sh", script(f'#SBATCH --comment="{quoted}" #')).spec.comment == text


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b"", 1, "Batch script is empty!"),
        (b" \n", 1, "only whitespace"),
        (b"echo\n", 1, "This does not look like a batch script."),
        (b"\xef\xbb\xbf#!/bin/sh\n", 1, "byte order mark"),
        (b"#!/bin/sh\r\n", 1, "DOS line breaks"),
        (b"#!/bin/sh\r#SBATCH -n2\r", 1, "DOS line breaks"),
        (b"#!/bin/sh\n\0", 1, "NULL character"),
        (b"#!/bin/sh\n#SBATCH -A <your account>\n", 255, "found in batch script: account>"),
        (b'#!/bin/sh\n#SBATCH -J "a b\n', 1, 'job.sh: line 2: Unmatched `"`'),
        (b"#!/bin/sh\n#SBATCH --foo\n", 255, "unrecognized option '--foo'"),
        (b"#!/bin/sh\n#SBATCH hetjob\n", 1, "heterogeneous"),
    ],
)
def test_bad_scripts(content, status, message):
    with pytest.raises(OptionError) as raised:
        parse("sbatch job.sh", {"job.sh": content})
    assert message in raised.value.report("sbatch")
    assert raised.value.status == status


@pytest.mark.parametrize(
    ("line", "message"),
    [("-" + "H" * 200_000, "more than 100000 options"), ("-J " + "x" * 2**20, "lines may have")],
    ids=["options", "bytes"],
)
def test_endless_directives_are_refused(line, message):
    with pytest.raises(OptionError, match=message):
        parse("sbatch job.sh", script(f"#SBATCH {line}"))


def test_a_script_in_another_encoding_is_kept_to_the_byte():
    content = b"#!/bin/sh\n#SBATCH -J caf\xe9\necho \xe9\n"
    submission = parse("sbatch job.sh", {"job.sh": content})
    assert (submission.run.script, submission.spec.name) == (content, "caf?")


def test_the_line_beats_the_environment_which_beats_the_script():
    files = script("#SBATCH -J script -p script -q script")
    spec = parse("sbatch -J line job.sh", files, SBATCH_JOB_NAME="env", SBATCH_QOS="env").spec
    assert (spec.name, spec.qos, spec.partition) == ("line", "env", "script")


def test_typed_memory_displaces_another_kind_from_the_environment():
    spec = parse("sbatch --mem=5 --wrap x", SBATCH_MEM_PER_CPU="7").spec
    assert (spec.memory, spec.memory_per_cpu) == (5, None)


@pytest.mark.parametrize(("value", "wait"), [("", True), ("1", True), ("yes", True), ("0", False)])
def test_flags_in_the_environment(value, wait):
    assert parse("sbatch --wrap x", SBATCH_WAIT=value).run.wait is wait


@pytest.mark.parametrize(
    ("line", "path"),
    [("sbatch", STDIN), ("sbatch a.sh b", "a.sh"), ("srun -w ./hosts x", "./hosts")],
)
def test_files_are_asked_for(line, path):
    with pytest.raises(FileNeeded) as raised:
        parse(line)
    assert raised.value.path == path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_node_file_as_people_save_it(encoding):
    hosts = "n1\r\nn[2-3] # Schrank fünf\r\n\r\nn1".encode(encoding)
    assert parse("salloc -F hosts", {"hosts": hosts}).spec.node_list == ("n1", "n2", "n3")


def test_how_to_run_a_script():
    line = "sbatch -o o -e e -i i -D d --open-mode=a --signal=B:SIGUSR1@90 -W job.sh -n '' x"
    run = parse(line, script()).run
    assert (run.output, run.error, run.input, run.chdir) == ("o", "e", "i", "d")
    assert (run.open_mode, run.wait, run.command) == ("append", True, ("job.sh", "-n", "", "x"))
    assert run.signal == WarningSignal(signal.SIGUSR1, 90, batch_only=True)


@pytest.mark.parametrize(
    ("option", "passed"),
    [
        ("", {"A": "1", "B": "2"}),
        ("--export=NONE", {}),
        ("--export=A,C=3,MISSING", {"A": "1", "C": "3"}),
        ("--export=B=x=y,ALL", {"A": "1", "B": "x=y"}),
        ('--export=C=\\"3,4\\",A', {"A": "1", "C": "3,4"}),
        ("--export-file=vars", {"D": "4\n5"}),
    ],
)
def test_export(option, passed):
    run = parse(f"sbatch {option} --wrap x", {"vars": b"D=4\n5\0"}).run
    assert run.environment({"A": "1", "B": "2", "SLURM_X": "s"}) == {"SLURM_X": "s", **passed}


def test_what_is_ignored_is_named():
    submission = parse("sbatch --core-spec=1 job.sh", script("#PBS -k o"))
    assert submission.notices == (
        "ignoring #PBS -k: sbatch has no counterpart",
        "ignoring --core-spec: jobs get whole cores near their GPUs; srun has --cpu-bind",
    )
    assert parse("srun --cpu-bind=q x").notices == ()


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["#PBS -N a", "#SBATCH -J b", "true", "#PBS -q long -h"], "-J a -p long -H"),
        (["#PBS -l nodes=2:ppn=4,walltime=01:30:00,mem=2gb"], "-N2 -n8 -t 90 --mem=2G"),
        (["#PBS -lnodes=n1:ppn=2+n2:ppn=3:gpus=1"], "-N2 -n5 -w n[1-2] --gres=gpu:1"),
        (
            ["#PBS -l select=2:ncpus=8:mpiprocs=2:mem=1gb"],
            "-N2 --ntasks-per-node=2 -c4 --mincpus=8 --mem=1G",
        ),
        (["#PBS -J 1-3 -p 5", "#PBS -W depend=afterok:1 -V"], "-a 1-3 --nice=5 -d afterok:1"),
        (["#BSUB -n 2,4 -x", '#BSUB -m "n1 n2" -W 20'], "-n4 --exclusive -w n[1-2] -t 20"),
        (["#BSUB -W 1:30"], "-t 90"),
        (["#BSUB -J a", "#PBS -l ncpus=3"], "-J a"),
        (["#PBS -N a", "#SBATCH --ignore-pbs"], ""),
        (["#PBS is what we used to have", *["true"] * 100, "#PBS -N late"], ""),
    ],
)
def test_the_lines_of_other_schedulers_ask_for_what_they_do_in_slurm(lines, options):
    submission = parse("sbatch job.sh", script(*lines))
    assert submission.spec == parse(f"sbatch {options} job.sh", script()).spec
    assert submission.notices == ()


@pytest.mark.parametrize("other", ["--exact", "--exclusive"])
def test_whole_excludes_exact(other):
    assert not parse("srun --whole x").run.exact
    with pytest.raises(OptionError, match="--exact and --whole are mutually exclusive"):
        parse(f"srun --whole {other} x")


@pytest.mark.parametrize("option", ["--gres", "--licenses", "--node-labels", "--data-sets"])
def test_a_long_list_is_refused(option):
    with pytest.raises(OptionError, match="may have 1000 items"):
        parse(f"srun {option}={','.join(f'a{n}' for n in range(1001))} x")


JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "j", "SLURM_NNODES": "2", "SLURM_NTASKS": "4"}


def test_a_step_inherits_from_its_job():
    step = parse("srun -l -K -c2 bin/x -l", **JOB)
    assert (step.spec.nodes, step.spec.tasks, step.spec.name) == (2, 4, "x")
    assert (step.run.job_id, step.run.command) == (7, ("bin/x", "-l"))
    assert step.run.label and step.run.kill_on_bad_exit and step.run.exact


@pytest.mark.parametrize("options", ["-n1", "-w n1"])
def test_a_smaller_step_takes_fewer_nodes_in_silence(options):
    step = parse(f"srun {options} x", **JOB)
    assert (step.spec.nodes, step.notices) == (1, ())


def test_overcommitted_tasks_are_run_and_not_asked_for():
    submission = parse("sbatch -O -N2 --ntasks-per-node=50 --wrap x")
    assert (submission.spec.tasks_per_node, submission.run.tasks) == (None, 100)


def test_help_needs_no_script():
    with pytest.raises(HelpRequested) as raised:
        parse("sbatch -h")
    assert "--node-speed" in raised.value.text and "--pty" not in raised.value.text


def test_srun_needs_a_command():
    with pytest.raises(OptionError, match="No command given"):
        parse("srun -n2")


IN_A_JOB = {"SLURM_JOB_ID": "1", "SLURM_CPUS_PER_TASK": "2", "SLURM_TRES_PER_TASK": "cpu=2"}


@pytest.mark.parametrize(
    ("options", "cpus"),
    [
        ("", 2),
        ("-c1", 1),
        ("--tres-per-task=cpu=3", 3),
        ("--cpus-per-gpu=1", None),
        ("--external-launcher", None),
    ],
)
def test_a_step_inherits_cpus_for_each_task(options, cpus):
    step = parse(f"srun {options} x", **IN_A_JOB)
    assert (step.spec.cpus_per_task, step.run.exact) == (cpus, cpus is not None)


def test_a_host_file_gives_each_task_its_node():
    step = parse("srun -n3 -m block x", {"hosts": b"n3\nn1*2\nn2\n"}, SLURM_HOSTFILE="hosts")
    assert (step.run.task_nodes, step.spec.node_list) == (("n3", "n1", "n1"), ("n3", "n1"))


def test_a_step_follows_its_jobs_arbitrary_list_unless_it_has_counts_of_its_own():
    env = IN_A_JOB | {"SLURM_DISTRIBUTION": "arbitrary", "SLURM_ARBITRARY_NODELIST": "n[2,1-2]"}
    assert parse("srun x", **env).run.task_nodes == ("n2", "n1", "n2")
    assert parse("srun -n1 x", **env).run.task_nodes == ()


@pytest.mark.parametrize(
    ("line", "env", "message"),
    [
        ("srun -r1 x", {}, "invalid for job allocation"),
        ("srun -r1 -w n1 x", IN_A_JOB, "not allowed with -w"),
        ("srun --ignore-signals=KILL x", {}, "Invalid --ignore-signals"),
        ("srun -n1 a : -n1 b", {}, "heterogeneous jobs are not supported"),
        ("salloc -n1 : -n1", {}, "heterogeneous jobs are not supported"),
    ],
)
def test_what_cannot_be_run(line, env, message):
    with pytest.raises(OptionError, match=message):
        parse(line, **env)


@pytest.mark.parametrize("line", ["#BB create_persistent name=a", "#DW jobdw", "#BB_LUA x=1"])
def test_burst_buffer_lines_are_refused(line):
    with pytest.raises(OptionError, match=r"job.sh: line 3: #.* no burst buffers"):
        parse("sbatch job.sh", script("#SBATCH -n1", line))


def test_a_variable_stands_for_a_plugins_option_where_the_site_has_it():
    segment = Option("segment=", "extra", str, "", support="added")
    given = {"user": "ann", "now": 0, "env": {"SALLOC_SEGMENT_SIZE": "4"}, "files": {}}
    assert parse_submission("salloc", [], **given, added=(segment,)).spec.extra == {"segment": "4"}
    assert not parse_submission("salloc", [], **given).spec.extra
