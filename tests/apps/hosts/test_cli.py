"""`rota hosts`, as someone meets it for the first time."""

import re
import subprocess
import sys

import pytest

from rota.api import InputError
from rota_live.home import Home
from support import hosts
from support.live import GATE, eventually, rota, text_of

pytest.importorskip("nats", reason="the `nats` extra is not installed")

from click.testing import CliRunner

from rota_dispatch.nats.authority import Authority
from rota_dispatch.nats.credentials import Credentials
from rota_hosts import cli


@pytest.fixture
def home(tmp_path):
    hosts.authority_on_loopback(tmp_path)
    return tmp_path


def test_without_the_extra_the_error_names_it(tmp_path):
    program = (
        "import sys; sys.modules['nats'] = sys.modules['cryptography'] = None\n"
        "from rota_cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "hosts", "init", "--home", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("rota: error:") and "rota[nats]" in done.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["enroll", "../n1"], "cannot name a host"),
        (["enroll", "n[1-"], "n[1-4]"),
        (["revoke", "n[2-3]"], "no such host"),
        (["join"], "no credentials yet"),
    ],
)
def test_bad_request_changes_nothing(home, args, cause):
    error = CliRunner().invoke(cli.hosts, [*args, "--home", str(home)]).exception
    assert isinstance(error, InputError) and cause in str(error)
    assert list(Authority(home).enrolled()) == ["n1", "n2"]


def test_enrolling_and_revoking_are_logged(home):
    for args in ["enroll", "a[1-2]", "--admin", "-o", str(home)], ["revoke", "n2"]:
        CliRunner().invoke(cli.hosts, [*args, "--home", str(home)], catch_exceptions=False)
    assert re.findall(r"INFO audit: \S+ \(uid \d+ on \S+\) (.*)", text_of(Home(home).log)) == [
        "enrolled a[1-2], to speak for administrators",
        "revoked the credentials of n2",
    ]


def test_a_host_that_has_joined_is_not_made_a_controller(tmp_path):
    hosts.require_broker()
    Home(tmp_path).prepare(relayed=True)
    done = rota("hosts", "init", "--home", tmp_path)
    assert "has joined" in done.stderr and not Authority(tmp_path).exists()


def test_another_hosts_file_does_not_replace_this_ones(home):
    own = home / "n1" / "credentials.json"
    own.parent.mkdir()
    (home / "n1.rota-host").rename(own)
    join = ["join", str(home / "n2.rota-host"), "--home", str(own.parent)]
    error = CliRunner().invoke(cli.hosts, join).exception
    assert "has joined as n1" in str(error) and Credentials.load(own).name == "n1"


@pytest.mark.cluster
def test_first_server_stays_a_node_and_keeps_its_job_and_a_backup_knows_it():
    with hosts.network(hosts.CONF.replace("n[1-2]", "head"), ["head"]) as cluster:
        head = cluster.head
        cluster.up()
        script = f"echo once; {GATE}; srun hostname"
        job = head.out(["sbatch", "--parsable", "-o", "out", "--wrap", script])
        eventually(lambda: text_of(cluster.work / "out"), "once\n")
        head.rota("hosts", "init")
        cluster.enroll("head")
        cluster.join(head)
        listening = [row.split()[3] for row in head.out("ss -Hltn").splitlines()]
        assert listening == ["127.0.0.1:6822"]
        (cluster.work / "go").touch()
        assert cluster.client.wait(job, 60).state == "COMPLETED"
        assert text_of(cluster.work / "out") == "once\nhead\n"
        head.rota("backup", cluster.folder / "restored")
        head.rota("down")
        head.rota("hosts", "stop")
        eventually(head.processes, [])

        head.home = cluster.folder / "restored"
        cluster.up()
        cluster.join(head)
        assert head.out("srun hostname") == "head"
        assert "head has joined" in text_of(head.home / "controller.log")
