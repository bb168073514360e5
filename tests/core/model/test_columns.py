"""The questions that a policy asks of `Jobs`."""

from pathlib import Path

import pytest

from support.priority import replayed, rota

pytestmark = pytest.mark.usefixtures("here")

CONF = """
PriorityType=priority/multifactor
Policies=./bonus.py
NodeName=n1 CPUs=4 Gres=gpu:4
GresTypes=gpu
AccountingStorageTRES=gres/gpu
PartitionName=main Nodes=ALL State=DOWN Default=YES
PartitionName=other Nodes=ALL State=DOWN
"""
ACCOUNTS = """
Account - science
Account - art
Parent - science
Account - physics
Parent - physics
User - ann
Parent - art
User - bob
"""
JOBS = [("ann", ""), ("bob", "--qos=high"), ("ann", "-p other --gres=gpu:3"), ("cat", "")]


def policy(body):
    head = "from rota.api import hookimpl\n@hookimpl\ndef rota_priority_factor(jobs):\n"
    Path("bonus.py").write_text(f"{head}    {body}\n")


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("of_user('ann', 'cat')", [1, 0, 1, 1]),
        ("in_account('science')", [1, 0, 1, 0]),
        ("in_account('Science', 'ART')", [1, 1, 1, 0]),
        ("in_partition('other')", [0, 0, 1, 0]),
        ("in_partition('other', 'main')", [1, 1, 1, 1]),
        ("in_partition('other', 'none')", [0, 0, 1, 0]),
        ("in_qos('high')", [0, 1, 0, 0]),
        ("tres('gres/gpu')", [0, 0, 3, 0]),
    ],
)
def test_answers_hold_as_the_queue_grows(question, answers, copies):
    policy(f"return 10 + jobs.{question}")
    workload = [
        {"at": at, "user": user, "args": args, "runtime": 1}
        for at, (user, args) in enumerate(JOBS * copies)
    ]
    for until in (299, 300):
        got = replayed(workload, "--until", until, conf=CONF, accounts=ACCOUNTS)
        assert [job["priority"] - 10 for job in got.values()] == answers * copies


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return jobs.of_user(['ann', 'bob'])", "give each user as a text of its own"),
        ("return jobs.user == 'ann'", 'use jobs.of_user("NAME")'),
        ("return jobs.partition == 'main'", 'use jobs.in_partition("NAME")'),
        ("jobs.cpus = jobs.nodes", "cannot assign"),
        ("jobs.cpus[0] = 9", "read-only"),
    ],
)
def test_a_mistake_is_reported(body, words):
    policy(body)
    Path("workload.jsonl").write_text('{"at": 0, "user": "ann", "args": "", "runtime": 1}\n')
    result = rota("replay", "workload.jsonl", conf=CONF)
    assert result.exit_code == 1
    assert words in result.stderr
