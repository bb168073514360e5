import getpass
import socket
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress

import psutil
import pytest

from rota.errors import RotaError
from rota_live.settings import split_address
from support.live import CONF, GATE, Lasting, eventually, sbatch

parser = pytest.importorskip("prometheus_client.parser", reason="needs rota[metrics]")

ODD = 'a "b" \\ } \x1b[2J \udcff'
POLICY = """\
from rota.api import Wait, hookimpl

@hookimpl
def rota_job_gate(job):
    if job.spec.comment:
        return Wait(job.spec.comment + job.label * (job.array_id is not None))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def scrape(port, path="/metrics"):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=60) as answer:
        families = parser.text_string_to_metric_families(answer.read().decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def listening(cluster):
    connections = psutil.Process(cluster.process.pid).net_connections("tcp")
    return [tuple(c.laddr) for c in connections if c.status == "LISTEN"]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("metrics"), free_port()
    (folder / "gate.py").write_text(POLICY)
    conf = CONF.replace("RealMemory=4000", "RealMemory=4000 Gres=gpu:a100:2")
    with Lasting(folder, f"{conf}Policies=./gate.py\nMetricsListen={port}\n") as cluster:
        assert "Metrics" not in str(cluster.up())
        yield cluster, port


def test_a_scrape_shows_the_queue_the_nodes_and_the_time(watched, tmp_path):
    cluster, port = watched
    assert listening(cluster) == [("127.0.0.1", port)]
    cluster.run(["scontrol", "update", "NodeName=n2", "State=DRAIN", f"Reason={ODD}"])
    running = sbatch(cluster, "--gres=gpu:1", GATE, cwd=tmp_path)
    sbatch(cluster, "--hold", cwd=tmp_path)
    cluster.run(["sbatch", "--comment", ODD + "\nrota_fake 1", "--wrap", "true"], cwd=tmp_path)
    cluster.wait_for_start(running)
    expected = {
        ("rota_jobs", "main", "running"): 1,
        ("rota_jobs", "main", "pending"): 2,
        ("rota_jobs", "main", "suspended"): 0,
        ("rota_jobs_waiting", "main", "JobHeldUser"): 1,
        ("rota_jobs_waiting", "main", 'a "b" \\ } ?[2J ??rota_fake 1'): 1,
        ("rota_fake",): None,
        ("rota_resources", "mem"): 8000 * 2**20,
        ("rota_resources_allocated", "gres/gpu"): 1,
        ("rota_resources_unavailable", "cpu"): 2,
        ("rota_utilization_ratio", "cpu"): 0.25,
        ("rota_nodes", "mixed"): 1,
        ("rota_nodes", "drained"): 1,
        ("rota_node_unavailable", "n2", 'a "b" \\ } ?[2J ?', "drained"): 1,
        ("rota_jobs_submitted_total",): 3,
        ("rota_journal_writable",): 1,
    }
    eventually(lambda: dict(zip(expected, map(scrape(port).get, expected), strict=True)), expected)
    seen = scrape(port)
    assert seen["rota_pass_seconds_total",] >= seen["rota_pass_max_seconds",] > 0
    assert seen["rota_plugin_seconds_total", "schedule", "sched/backfill"] > 0

    (tmp_path / "go").touch()
    cluster.run("scontrol reconfigure")
    eventually(lambda: scrape(port).get(("rota_jobs_ended_total", "completed")), 1)


def test_reasons_made_from_jobs_cannot_multiply_the_series(watched, tmp_path):
    cluster, port = watched
    array = sbatch(cluster, "--array=1-600 --comment=own", cwd=tmp_path)
    eventually(lambda: scrape(port).get(("rota_jobs_waiting", "main", "Other"), 0) >= 500)
    assert sum(key[0] == "rota_jobs_waiting" for key in scrape(port)) == 101
    cluster.cancel(array)


def test_silent_and_garbled_scrapers_hold_up_no_job(watched, tmp_path):
    cluster, port = watched
    with ExitStack() as stack:
        for number in range(40):
            scraper = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            with suppress(ConnectionError):
                scraper.sendall(b"GET /met" if number % 8 else b"\xff\0\r\n\r\n")
        assert cluster.wait(sbatch(cluster, "", cwd=tmp_path), 60).state == "COMPLETED"
        assert psutil.Process(cluster.process.pid).num_threads() < 30

    def answers():
        with suppress(OSError):
            return bool(scrape(port))

    eventually(answers)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        scrape(port, "/")
    assert "Traceback" not in (cluster.home / "controller.log").read_text()


def test_metrics_are_off_unless_asked_for_and_say_what_stops_them(tmp_path, monkeypatch):
    with Lasting(tmp_path) as cluster, socket.create_server(("127.0.0.1", 0)) as taken:
        cluster.up()
        assert listening(cluster) == []
        cluster.conf.write_text(f"{CONF}MetricsListen={taken.getsockname()[1]}\n")
        assert "next started" in cluster.run("scontrol reconfigure").stderr
        cluster.shut_down()
        with pytest.raises(RotaError, match=r"slurm\.conf.*6.*already in use"):
            cluster.up()
        hide = "import sys; sys.modules['prometheus_client'] = None"
        (tmp_path / "sitecustomize.py").write_text(hide)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        with pytest.raises(RotaError, match=r"pip install 'rota\[metrics\]'"):
            cluster.up()


def test_addresses():
    assert split_address("9341") == ("127.0.0.1", 9341)
    assert split_address("head.example:80") == ("head.example", 80)
    assert split_address("[::1]:9341") == ("::1", 9341)
    for text in (":9341", "0", "65536", "head", "::1:9341", "http://head:80"):
        with pytest.raises(ValueError, match="ADDRESS:PORT"):
            split_address(text)


def test_users_and_accounts_are_named_only_on_request(watched, tmp_path):
    cluster, port = watched
    conf, me = cluster.conf.read_text(), getpass.getuser()

    def owners(labels):
        cluster.conf.write_text(f"{conf}{labels}\n")
        assert cluster.run("scontrol reconfigure").stderr == ""
        return {key: value for key, value in scrape(port).items() if "owner" in key[0]}

    cluster.run(["scancel", "--me"])
    jobs = [sbatch(cluster, f"-A {name} --gres=gpu:1", GATE, cwd=tmp_path) for name in "ab"]
    sbatch(cluster, "-A b --hold", cwd=tmp_path)
    for job in jobs:
        cluster.wait_for_start(job, 60)
    both = owners("MetricsLabels=user,account")
    assert both["rota_owner_jobs", "b", "pending", me] == 1
    assert both["rota_owner_resources_allocated", "a", "gres/gpu", me] == 1
    assert ("rota_owner_resources_used", "a", "gres/gpu", me) not in both  # unknown, not idle
    assert owners("MetricsLabels=user")["rota_owner_resources_allocated", "gres/gpu", me] == 2
    assert me not in str(owners("MetricsLabels=account"))
    with pytest.raises(AssertionError, match="job is neither user nor account"):
        owners("MetricsLabels=job")
    assert owners("") == {}
    cluster.run(["scancel", "--me"])


def test_private_data_closes_the_metrics_unless_the_site_opens_them(watched):
    cluster, port = watched
    conf = cluster.conf.read_text()
    cluster.conf.write_text(f"{conf}PrivateData=jobs\n")
    cluster.run("scontrol reconfigure")
    with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
        scrape(port)
    refusal.value.close()
    cluster.conf.write_text(f"{conf}PrivateData=jobs\nMetricsParameters=ignore_private_data\n")
    cluster.run("scontrol reconfigure")
    assert scrape(port)
