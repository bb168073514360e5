import pytest

from rota.testing import Simulation
from rota_policy.mail import sending

CONF = "NodeName=n1 CPUs=2\nPartitionName=main Nodes=ALL Default=YES\nSelectTypeParameters=CR_CPU\n"


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "mail"
    path.write_text(f'#!/bin/sh\nprintf "%s|" "$@" >> {tmp_path}/sent; echo >> {tmp_path}/sent\n')
    path.chmod(0o755)
    (tmp_path / "sent").touch()
    return path


@pytest.fixture
def sim(program):
    with Simulation(f"{CONF}MailProg={program}\nMailDomain=lab.example\n", replay=False) as sim:
        yield sim


@pytest.fixture
def sent(program):
    def read():
        sending.wait_until_sent(60)
        return [line.split("|")[1:3] for line in (program.parent / "sent").read_text().splitlines()]

    return read


def test_each_event_that_is_asked_for_is_mailed_once(sim, sent):
    sim.submit("-J quiet")
    types = "--mail-type=ALL,TIME_LIMIT,TIME_LIMIT_50,TIME_LIMIT_90"
    job = sim.submit(f"-J fit -t 10 {types}", user="ann", runtime=9999)
    sim.advance(60)
    sim.requeue(job)
    sim.advance(400)
    sim.restart()
    sim.run()
    assert {address for _, address in sent()} == {"ann@lab.example"}
    assert [subject.removeprefix("Slurm Job_id=2 Name=fit ") for subject, _ in sent()] == [
        "Began, Queued time 00:00:00",
        "Requeued, Run time 00:01:00",
        "Began, Queued time 00:00:00",
        "Reached 50% of time limit, Run time 00:05:00",
        "Reached 90% of time limit, Run time 00:09:00",
        "Reached time limit, Run time 00:10:00",
        "Failed, Run time 00:10:00, TIMEOUT, ExitCode 0",
    ]


def test_an_array_is_one_job_unless_its_tasks_are_asked_for(sim, sent):
    sim.submit("-J all --array=1-5 --mail-type=BEGIN,END", runtime=10)
    sim.advance(15)
    sim.restart()
    sim.run()
    assert [subject for subject, _ in sent()] == [
        "Slurm Array Summary Job_id=1_* (1) Name=all Began",
        "Slurm Array Summary Job_id=1_* (1) Name=all Ended, COMPLETED, ExitCode [0-0]",
    ]
    sim.submit("--array=1-3 --mail-type=END,ARRAY_TASKS", runtime=10)
    sim.run()
    assert sum("Array Task" in subject for subject, _ in sent()) == 3


def test_an_array_that_asks_for_mail_later_is_still_one_job(sim, sent):
    sim.submit("-J late --array=1-5 --hold", runtime=10)
    for task in list(sim.jobs):
        sim.modify(task, mail_types=("BEGIN", "END"))
        sim.release(task)
    sim.run()
    assert [subject for subject, _ in sent()] == [
        "Slurm Array Summary Job_id=1_* (1) Name=late Began",
        "Slurm Array Summary Job_id=1_* (1) Name=late Ended, COMPLETED, ExitCode [0-0]",
    ]


def test_a_task_that_no_longer_wants_mail_is_not_waited_for(sim, sent):
    sim.submit("--array=1-5 --mail-type=END", runtime=10)
    sim.modify(list(sim.jobs)[-1], mail_types=())
    sim.run()
    assert len(sent()) == 1


def test_a_dependency_that_can_never_be_met_is_mailed(sim, sent):
    first = sim.submit(runtime=10)
    sim.submit(f"-J next -d afternotok:{first.id} --mail-type=ALL")
    sim.advance(100)
    sim.submit(runtime=10)
    sim.advance(100)
    assert [subject for subject, _ in sent()] == ["Slurm Job_id=2 Name=next Invalid dependency"]


@pytest.mark.parametrize("address", ["-E!id", "/etc/passwd", "|id", "a@b c", "a@b,-x", "a\nBcc:b"])
def test_an_address_and_a_name_stay_text(sim, sent, address):
    sim.submit(user="ann", name="$(id)\nBcc: x", mail_user=address, mail_types=("BEGIN",))
    sim.run()
    [(subject, to)] = sent()
    assert to == "ann@lab.example" and "Name=$(id)?Bcc: x Began" in subject


def test_a_program_that_hangs_holds_up_no_job(sim, sent, program, caplog):
    go = program.parent / "go"
    program.write_text(program.read_text() + f"until [ -e {go} ]; do sleep 0.05; done\n")
    jobs = [sim.submit("--mail-type=BEGIN,END", runtime=5) for _ in range(3)]
    sim.run()
    assert all(job.state == "COMPLETED" for job in jobs)
    assert len((program.parent / "sent").read_text().splitlines()) <= 1
    sending.wait_until_sent(0)  # as at the controller's exit
    assert "leaves mails unsent: 6" in caplog.text
    go.touch()
    assert len(sent()) == 6


def test_a_program_is_not_looked_up_on_path(program, sent, monkeypatch):
    monkeypatch.setenv("PATH", str(program.parent))
    with Simulation(f"{CONF}MailProg=mail\n", replay=False) as sim:
        assert sim.submit("--mail-type=ALL").state == "RUNNING"
        sim.run()
    assert sent() == []


def test_a_replay_sends_nothing(program, sent):
    with Simulation(f"{CONF}MailProg={program}\n") as sim:
        assert sim.submit("--mail-type=ALL").state == "RUNNING"
        sim.run()
    assert sent() == []
