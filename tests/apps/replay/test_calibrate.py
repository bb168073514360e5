"""What is hidden in a history that rota made, `rota calibrate` finds again."""

import json
import random

import pytest

from rota.api import Wait, hookimpl
from rota.runtime import events
from rota_replay import replay
from rota_replay.calibration.file import read_calibration
from rota_replay.calibration.model import Away, Closed, Limit, Order, Setting, Usage
from rota_replay.readers import read_history
from support.cli import rota
from support.sacct import EPOCH, moment, row, table

HOUR = 3600
CONF = """\
SchedulerType=sched/builtin
SelectType=select/linear
NodeName=n[1-{nodes}] CPUs=4 RealMemory=64000
PartitionName=batch Nodes=ALL Default=YES
"""
ALL = tuple(f"n{n}" for n in range(1, 9))


class ThreeForAnn:
    @hookimpl
    def rota_job_gate(self, job, usage):
        return Wait("Hidden") if job.user == "ann" and usage.of_user("ann").jobs >= 3 else None


def demand(seed, hours=40):
    """Bursts of ann's jobs, and of the others' at other times."""
    draw, jobs = random.Random(seed), []
    for hour in range(hours):
        users = ["ann"] * 12 if hour % 8 == 0 else []
        users += [draw.choice(["bob", "cat"])] * 22 if hour % 5 == 2 else []
        for user in users:
            jobs.append((hour * HOUR + draw.randrange(300), user, draw.randrange(2400, 5400)))
    return [row(n, at, at, run, User=user) for n, (at, user, run) in enumerate(sorted(jobs), 1)]


class Lab:
    """A cluster whose slurm.conf does not tell all."""

    def __init__(self, folder, conf=CONF):
        self.folder, self.text = folder, conf
        self.conf, self.history, self.found = (folder / n for n in ("conf", "history", "found"))
        self.conf.write_text(conf.format(nodes=8))
        self.site = [self.history, "-f", self.conf, "--timezone", "UTC"]

    def really(self, jobs, nodes=8, away=(), **hidden):
        (self.folder / "asked").write_text(table(jobs))
        (self.folder / "real").write_text(self.text.format(nodes=nodes))
        history = read_history(self.folder / "asked", timezone="UTC")
        for names, start, end in away:
            history.events.append((EPOCH + start * HOUR, events.SetNodes(names, "DRAIN")))
            history.events.append((EPOCH + end * HOUR, events.SetNodes(names, "UP")))
        return replay(history, conf=self.folder / "real", **hidden)

    def record(self, jobs, result, without=(), **cells):
        rows = []
        for job, ran in zip(jobs, result.jobs(), strict=True):
            start, end = moment(ran["start"] - EPOCH), moment(ran["end"] - EPOCH)
            own = {"Start": start, "End": end, "NodeList": ran["nodes"][0]["name"]}
            rows.append(job | own | {name: str(read(ran)) for name, read in cells.items()})
        self.history.write_text(table(rows, columns=[c for c in rows[0] if c not in without]))

    def calibrate(self, *options):
        done = rota("calibrate", *self.site, "--out", self.found, *options)
        assert done.exit_code == 0, done.output
        self.said = done.stdout
        return read_calibration(self.found, read_history(self.history, timezone="UTC").timezone)

    def replayed(self, **options):
        options |= {"conf": self.conf, "timezone": "UTC", "calibration": self.found}
        return replay(self.history, **options)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def near(time, hour, within=0.3):
    return abs(time - EPOCH - hour * HOUR) <= within * HOUR


@pytest.mark.parametrize(("seed", "without"), [(1, ()), (2, ("NodeList",))])
def test_it_finds_an_outage_and_a_limit_and_then_knows_what_nodes_would_gain(lab, seed, without):
    jobs, hidden = demand(seed), {"policies": [ThreeForAnn()]}
    real = lab.really(jobs, away=[(ALL, 13, 19)], **hidden)
    everything = (*ALL, "n9", "n10", "n11", "n12")
    larger = lab.really(jobs, 12, away=[(everything, 13, 19)], **hidden)
    lab.record(jobs, real, without)

    found = lab.calibrate()

    assert found.all(Limit) == [Limit("jobs", 3, user="ann")]
    [closed] = found.all(Closed)
    assert near(closed.start, 13, 1) and near(closed.end, 19, 0.01) and len(found.lines) == 2
    assert lab.said.startswith("Calibrated, the verdict is good")
    assert "The whole machine was away: Closed" in lab.said
    compared = ["compare", *lab.site, "--with", "nodes=+4", "--repeats", 1, "--workers", 1]

    def gain(*options):
        sides = json.loads(rota(*compared, *options, "--json").stdout)["sides"]
        before, after = (side["overall"]["mean_wait"]["value"] for side in sides)
        return before - after

    true = pytest.approx(real.summary["mean_wait"] - larger.summary["mean_wait"], rel=0.2)
    assert gain("--calibration", lab.found) == true != gain()


@pytest.mark.slow
@pytest.mark.parametrize(("without", "nodes"), [((), ("n6", "n7", "n8")), (("NodeList",), 3)])
def test_it_finds_nodes_that_were_away_by_name_or_by_number(lab, without, nodes):
    jobs = demand(3)
    lab.record(jobs, lab.really(jobs, away=[(ALL[5:], 11, 25)]), without)
    [spell] = lab.calibrate().lines
    assert spell.nodes == nodes and near(spell.start, 12, 1) and near(spell.end, 25, 1)
    assert lab.replayed().summary["trust"]["verdict"] == "good"


@pytest.mark.slow
def test_it_does_not_find_again_what_the_events_say(lab):
    jobs = demand(3)
    lab.record(jobs, lab.really(jobs, away=[(ALL[5:], 11, 25)]))
    spell = {"TimeStart": moment(11 * HOUR), "TimeEnd": moment(25 * HOUR), "State": "DRAIN"}
    (listing := lab.folder / "events").write_text(table([{"NodeName": n} | spell for n in ALL[5:]]))
    assert lab.calibrate("--events", listing).lines == ()
    assert "No day stands out" in lab.said


@pytest.mark.slow
@pytest.mark.parametrize("nodes", [6, 10])
def test_it_finds_how_many_nodes_there_were(lab, nodes):
    jobs = demand(4, 20)
    lab.record(jobs, lab.really(jobs, nodes), ["NodeList"])
    found = lab.calibrate()
    assert found.all(Away) == [Away(2)] * (nodes == 6)
    assert lab.replayed().summary["trust"]["error"] < 10


def test_it_finds_the_delay_after_an_end(lab):
    jobs = [row(n + 1, n, n, 100 + 37 * n % 211) for n in range(100)]
    lab.record(jobs, lab.really(jobs, settings={"ReleaseDelay": 45}))
    [setting] = lab.calibrate().all(Setting)
    assert setting.text in {f"ReleaseDelay={seconds}" for seconds in (44, 45, 46)}


@pytest.mark.slow
def test_it_finds_who_had_used_the_most(tmp_path):
    lab = Lab(tmp_path, CONF + "PriorityWeightFairshare=10000\n")
    jobs = [row(n + 1, n, n, 900 + n, User=("ann", "bob")[n % 2]) for n in range(80)]
    (usage := tmp_path / "usage").write_text("Account|User|RawUsage\nphysics|ann|90000000\n")
    lab.record(jobs, lab.really(jobs, usage=usage))
    used = {each.user: each.raw_usage for each in lab.calibrate().all(Usage)}
    assert used["ann"] > used["bob"] and lab.replayed().summary["trust"]["verdict"] == "good"


def test_without_users_it_takes_the_order_from_priorities_and_not_from_starts(tmp_path):
    lab = Lab(tmp_path, CONF + "PriorityWeightAge=5000\nPriorityMaxAge=1-0\n")

    class FavourCat:
        @hookimpl
        def rota_priority_factor(self, jobs):
            return 50000 + 50000 * jobs.of_user("cat")

    users = ["bob"] * 40 + ["cat"] * 30
    jobs = [row(n + 1, n // 40 * 600, 600, 3000 + 7 * n, User=u) for n, u in enumerate(users)]
    real = lab.really(jobs, policies=[FavourCat()])
    lab.record(jobs, real, ["User", "Account"], Priority=lambda job: job["priority"])
    assert lab.calibrate("--keep-priorities").order is None and "Still wrong" in lab.said
    assert "2024-06-10  70 jobs waited" in lab.said

    assert lab.calibrate().lines == (Order(5000),) and "cannot be compared" in lab.said
    starts = [job["start"] for job in lab.replayed().jobs()]
    assert starts == [job["start"] for job in real.jobs()]
    blind = [j | {"Priority": r["priority"]} for j, r in zip(jobs, real.jobs(), strict=True)]
    columns = [name for name in blind[0] if name not in ("User", "Account", "Start", "End")]
    lab.history.write_text(table([{c: str(job[c]) for c in columns} for job in blind]))
    assert [job["start"] for job in lab.replayed().jobs()] == starts


def test_a_history_without_starts_is_refused_and_an_earlier_file_is_kept(lab):
    lab.history.write_text('{"at": 0, "user": "ann", "args": "-t 5", "runtime": 60}\n')
    lab.found.write_text("Away Nodes=1\n")
    done = rota("calibrate", *lab.site, "--out", lab.found)
    assert done.exit_code == 1 and "records no start times" in done.stderr
    assert lab.found.read_text() == "Away Nodes=1\n"


def test_a_history_in_which_nobody_waited_needs_no_explanation(lab):
    lab.history.write_text(table([row(n, 100 * n, 100 * n) for n in range(1, 6)]))
    assert lab.calibrate().lines == () and "nothing that the site's files leave out" in lab.said
