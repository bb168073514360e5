"""What a page says, and what it leaves out."""

import pytest

from rota_replay.page.names import Names
from support.page import data_of, everything_in, markup_of
from support.whatif import rota

CONF = """\
ClusterName=secretcluster
SchedulerType=sched/fcfs
SecretKey=1
GresTypes=gpu
NodeName=secretnode[1-2] CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=secretpart Nodes=ALL Default=YES TRESBillingWeights=CPU=1
"""
DUMP = """\
Cluster - 'secretcluster'
Parent - 'root'
Account - 'secretbig':Fairshare={}
Account - 'secretsmall':Fairshare=1
Parent - 'secretbig'
User - 'secretann'
Parent - 'secretsmall'
User - 'secretbob'
"""
ROW = "98765{}|{}|secretpart|2024-06-01T08:00:00|2024-06-01T1{}:00:00|00:10:00|{}|secretnode1\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Its jobs really waited for hours, and wait for minutes in a replay."""
    monkeypatch.chdir(tmp_path)
    owners = ["secretann|secretbig"] * 3 + ["secretbob|secretsmall"] * 2
    rows = (ROW.format(n, who, n, "cpu=4,mem=2G,node=1,gres/gpu=1") for n, who in enumerate(owners))
    files = {
        "secret.txt": "JobID|User|Account|Partition|Submit|Start|Elapsed|AllocTRES|NodeList\n"
        + "".join(rows),
        "slurm.conf": CONF,
        "secret3.cfg": DUMP.format(3),
        "secret9.cfg": DUMP.format(9),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return ["secret.txt", "-f", "slurm.conf", "--accounts", "secret3.cfg", "--report", "r.html"]


def test_a_page_begins_with_the_cluster_the_period_the_settings_and_the_verdict(site, tmp_path):
    rota("replay", *site, "--set", "KillWait=7", "--timezone", "UTC")
    head, rest = markup_of(tmp_path / "r.html").split("</header>")
    assert "secretcluster: 2 nodes, 8 CPUs, 4 GPUs, 16 GB of memory" in head
    assert "1 Jun 2024, 08:00 to" in head and "sched/fcfs" in head and "KillWait=7" in head
    assert rest.startswith('<section id="verdict" class="poor"><h2>The verdict on the replay is')
    assert "Next: " in rest.partition("</section>")[0] and "5 jobs would wait" in rest
    charts = data_of(tmp_path / "r.html")["charts"]
    assert list(charts) == ["wait", "queue", "cpu", "gpu", "mem", "started"]
    for chart in charts.values():
        assert [line["name"] for line in chart["lines"]] == ["replayed", "recorded"]
    assert [max(line["series"]["values"]) for line in charts["gpu"]["lines"]] == [0.5, 0.25]
    assert "Permission is hereby granted" in (tmp_path / "r.html").read_text("utf-8")


def test_a_comparison_has_each_sides_shares_and_is_marked_on_a_poor_baseline(site, tmp_path):
    rota("compare", *site, "--with", "accounts=secret9.cfg", "--repeats", 1)
    lines = data_of(tmp_path / "r.html")["accounts"]["recent"]["lines"]
    assert [line["levels"] for line in lines if "levels" in line] == [[0.75, 0.25], [0.9, 0.1]]
    markup = markup_of(tmp_path / "r.html")
    assert '"share, baseline">75.0%' in markup and 'secret9.cfg">90.0%' in markup
    assert markup.count('class="mark">unreliable') == 2


def test_a_trace_is_drawn_against_no_shares_and_its_accounts_share_one_chart(tmp_path):
    job = "{0} {0} 7 50 1 -1 -1 1 60 -1 1 {0} {0} -1 -1 -1 -1 -1\n"
    (trace := tmp_path / "t.swf").write_text(
        "; MaxProcs: 99\n" + "".join(map(job.format, range(40)))
    )
    rota("replay", trace, "--set", "SchedulerType=sched/fcfs", "--report", tmp_path / "r.html")
    markup, (line,) = (
        markup_of(tmp_path / "r.html"),
        data_of(tmp_path / "r.html")["accounts"]["recent"]["lines"],
    )
    assert "No shares are drawn" in markup and "levels" not in line and len(line["rows"]) == 40
    assert markup.count('class="chart"') < 10 and markup.count('data-label="use"') == 40


@pytest.mark.parametrize(
    "command",
    [
        ("replay", "--set", "Partition.secretpart.AllowAccounts=secretbig"),
        ("report",),
        (
            *("compare", "--repeats", 2, "--with", "name=secretplan nodes.secretpart=+1"),
            *("--with", "accounts=secret9.cfg Partition.secretpart.State=DOWN"),
        ),
    ],
    ids=lambda command: command[0],
)
def test_with_names_replaced_none_is_in_the_file(site, tmp_path, command):
    rota(*command, *site)
    assert "secretann" in everything_in(tmp_path / "r.html")
    rota(*command, *site, "--anonymise")
    whole = everything_in(tmp_path / "r.html")
    assert "secret" not in whole.lower() and '"98765' not in whole and tmp_path.name not in whole
    assert ">account1<" in whole and "user1" in whole


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("PriorityWeightAge=1000", "PriorityWeightAge=1000"),
        ("SchedulerParameters.bf_window=60", "SchedulerParameters.bf_window=60"),
        ("Partition.a.b.MaxTime=1-00:00", "Partition.….MaxTime=1-00:00"),
        ("Partition.gpu.AllowAccounts=4711", "Partition.….AllowAccounts=…"),
        ("PartitionName=lab Nodes=n1", "PartitionName=…"),
        ("nodes.lab=+4", "nodes.…=+4"),
        ("Account.lab.Fairshare=9", "Account.….Fairshare=9"),
        ("lab.conf", "…"),
    ],
)
def test_a_setting_keeps_only_what_is_no_name(setting, shown):
    assert Names(replaced=True).setting(setting) == shown


def test_a_page_says_that_it_is_calibrated(site, tmp_path):
    (tmp_path / "found").write_text("Away Nodes=1\nLimit User=secretann Jobs=1\n")
    rota("replay", *site, "--calibration", "found", "--anonymise")
    head = markup_of(tmp_path / "r.html").partition("</header>")[0]
    assert "<dd>1 partial outage, 1 limit</dd>" in head and "Policies" not in head
