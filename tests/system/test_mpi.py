"""MPICH and Open MPI programs under srun, on pretended nodes."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rota_live import testing
from rota_live.thin.gatherings import Gatherings

SUM = r"""#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **args) {
    int rank, sum;
    MPI_Init(&count, &args);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (count > 1 && rank == 0) {
        /* Inside MPI it might notice the loss first, and be the one to abort. */
        fclose(fopen("ready", "w"));
        for (;;) pause();
    }
    if (count > 1 && rank == 1) {
        while (access("ready", F_OK)) usleep(10000);
        if (strcmp(args[1], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 6);
        raise(SIGKILL);
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d %d\n", rank, sum);
    return MPI_Finalize();
}
"""
SUMS = ["0 6", "1 6", "2 6", "3 6"]
FOUR = "-N2 --ntasks-per-node=2"
LIBRARIES = pytest.mark.parametrize(
    "program", ["mpich", pytest.param("openmpi", marks=pytest.mark.slow)], indirect=True
)
OPEN_MPI = pytest.mark.parametrize("program", ["openmpi"], indirect=True)
pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def site():
    with testing.cluster(nodes=2, cpus=4, settings={"KillWait": 1}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def program(request, tmp_path_factory):
    if not shutil.which(compiler := f"mpicc.{request.param}"):
        pytest.skip(f"needs {compiler}")
    path = tmp_path_factory.mktemp("mpi") / "sum"
    subprocess.run([compiler, "-xc", "-", "-o", path], input=SUM, text=True, check=True)
    return path


def lines(site, command):
    return sorted(site.run(command, timeout=120).stdout.splitlines())


@LIBRARIES
def test_ranks_on_two_nodes_find_each_other(site, program):
    assert lines(site, f"srun {FOUR} {program}") == SUMS
    assert lines(site, f"srun {program}") == ["0 0"]


@pytest.mark.slow
@OPEN_MPI
def test_a_batch_script_runs_a_program_by_itself_under_srun_and_under_mpirun(site, program):
    """Open MPI 4 takes a script's SLURM_STEP_ID for a sign of srun."""
    ways = "env -u SLURM_STEP_ID", "srun", "mpirun.openmpi --allow-run-as-root"
    Path("job").write_text("#!/bin/sh\n" + "".join(f"{way} {program}\n" for way in ways))
    site.run("sbatch --wait -N1 -n2 -o out job", check=False, timeout=120)
    assert sorted(Path("out").read_text().splitlines()) == ["0 0", "0 1", "0 1", "1 1", "1 1"]


@pytest.mark.parametrize("program", ["mpich"], indirect=True)
def test_mpiexec(site, program):
    assert lines(site, f"salloc {FOUR} mpiexec.mpich -iface lo {program}") == SUMS


@LIBRARIES
@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ("exec {} abort", 6, "task 1 called MPI_Abort"),
        ("exec {} die", None, "task 1 ended without MPI_Finalize"),
        ("[ $SLURM_PROCID = 1 ] || exec {}", None, "task 1 ended without MPI_Init"),
    ],
)
def test_a_step_does_not_wait_for_a_rank_that_has_gone(site, program, script, status, cause):
    done = site.run(f"srun -N2 sh -c '{script.format(program)}'", check=False, timeout=120)
    assert cause in done.stderr
    assert done.returncode == status if status else done.returncode != 0


@pytest.mark.slow
@OPEN_MPI
def test_ranks_ask_other_nodes_for_what_no_fence_has_brought(site, program):
    lazily = "OMPI_MCA_pmix_base_async_modex=1 OMPI_MCA_pmix_base_collect_data=0"
    assert lines(site, f"srun --mpi=pmix {FOUR} -m cyclic env {lazily} {program}") == SUMS


@pytest.mark.slow
@OPEN_MPI
def test_a_server_starts_when_called_outlives_signals_and_leaves_nothing(site, program):
    Path("task").write_text(
        f"""server() {{ pgrep -c -P $PPID -f rota_node.pmix.server; }}
        before=$(server); {program} >/dev/null
        trap 'signalled=1' USR1; scancel --signal=USR1 $SLURM_JOB_ID
        until [ $signalled ]; do sleep 0.1; done
        echo $before $(server) $({program})"""
    )
    assert lines(site, "srun sh task") == ["0 1 0 0"]
    show = f"echo $OMPI_MCA_btl_vader_backing_directory; exec {program} die"
    folders = site.run(f"srun {FOUR} sh -c '{show}'", check=False, timeout=120).stdout.split()
    assert [Path(folder).exists() for folder in set(folders)] == [False, False]


@OPEN_MPI
def test_pmix_is_offered_only_where_it_is_wanted(site, program):
    assert "\tpmix\n" in site.run("srun --mpi=list").stdout
    show = "sh -c 'echo ${PMIX_RANK-none}'"
    assert lines(site, f"srun -n2 {show}") == ["0", "1"]
    assert lines(site, f"srun --mpi=pmi2 {show}") == ["none"]
    assert lines(site, f"srun --mpi=pmix_v4 srun --overlap --mpi=none {show}") == ["none"]


def test_without_a_working_library():
    library = Path("libpmix.so.2").absolute()
    with testing.cluster(settings={"MpiDefault": "pmix", "PmixLibrary": library}) as site:
        assert lines(site, "srun sh -c 'echo ${PMIX_RANK-none}'") == ["none"]
        done = site.run("srun --mpi=pmix echo ran", check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"PmixLibrary={library} is not on this node" in done.stderr

        library.write_text("no library")
        call = "exec 3<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; exec sleep 600"
        done = site.run(f"srun bash -c '{call}'", check=False, timeout=60)
        assert f"PMIx failed: {library}: file too short" in done.stderr


def test_pmix_data_for_a_node_is_repeated_until_it_has_been_taken():
    """It is lost while the controller or an agent restarts, and before a node's tasks start."""
    sent = []
    gatherings = Gatherings(lambda nodes, frame: sent.append((sorted(nodes), frame["parts"])))
    for part in "ab":
        assert sent == []
        gatherings.add({"gather": "fence", "of": 2, "to": ["n1", "n2"], "part": part})
    gatherings.taken("fence", "n1")
    for node in (None, "n1", "n2"):
        gatherings.repeat(node)
    gatherings.taken("fence", "n2")
    gatherings.repeat()
    assert sent == [(nodes, ["a", "b"]) for nodes in (["n1", "n2"], ["n2"], ["n2"])]
