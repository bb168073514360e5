"""The usual questions, as changes for `--with` and `--vary`."""

import pytest

from support.page import data_of, markup_of
from support.whatif import CONF, FAVOUR_BOB, refusal, rota, rota_json, write_site

QUICK = ("--set", "SchedulerType=sched/easy", "--repeats", 1)
"""Under it a job starts in the very second in which it can."""
TWO = CONF + "NodeName=s1 CPUs=4\nPartitionName=short Nodes=s1 MaxTime=60\n"
HOUR = "Partition.main.MaxTime=60"


def job(at, args, runtime, user="ann", **more):
    return {"at": at, "user": user, "args": args, "runtime": runtime, **more}


def compared(site, *changes):
    return rota_json("compare", *site, *QUICK, *(f"--with={change}" for change in changes))


def sides(site, *changes):
    return compared(site, *changes)["sides"]


def values(side, *keys):
    return [side["overall"][key]["value"] for key in keys]


def waits(side, kind="user"):
    return {name: group["mean_wait"]["value"] for name, group in side[f"by_{kind}"].items()}


def test_a_maintenance_keeps_out_the_jobs_that_would_run_into_it(tmp_path):
    jobs = [job(0, "-n 4 -t 10", 600), job(0, "-n 4 -t 30", 60, "bob"), job(700, "-t 99", 9, "cy")]
    jobs += [job(86400 + 1000, "-t 1", 9, "di")]
    _, whole, part, partition, daily = sides(
        write_site(tmp_path, jobs, TWO),
        "ReservationName=m StartTime=900 Duration=60 Nodes=ALL Users=root Flags=maint",
        "ReservationName=m StartTime=900 EndTime=4500 Nodes=n[1-3]",
        "ReservationName=m StartTime=now+15minutes Duration=1:00:00 PartitionName=short",
        "Reservation.m.StartTime=900 Reservation.m.Duration=60 Reservation.m.Flags=DAILY",
    )
    assert waits(whole) == {"ann": 0, "bob": 4500, "cy": 3800, "di": 0}
    assert max(waits(part).values()) <= 600 and max(waits(partition).values()) == 0
    assert waits(daily) == waits(whole) | {"di": 3500}
    assert values(whole, "out_of_service") == [pytest.approx(3600 / 87400)]


def test_a_limit_holds_though_the_site_enforced_none(tmp_path):
    conf = CONF + "GresTypes=gpu\nNodeName=g1 CPUs=8 Gres=gpu:4\nPartitionName=gpu Nodes=g1\n"
    jobs = [job(0, "-A a -q long -n 2 -t 5", 100)] * 2
    jobs += [job(0, "-A b -p gpu --gres=gpu:2 -t 5", 200, "bob")] * 2
    site = write_site(tmp_path, jobs, conf)
    base, qos, account, user, off = sides(
        site,
        "QOS.long.GrpTRES=cpu=3",
        "AccountName=b GrpTRES=gres/gpu=2 MaxWall=60",
        "User.*.MaxJobs=1",
        "User.*.MaxJobs=1 AccountingStorageEnforce=associations",
    )
    assert waits(base) == waits(off) == {"ann": 0, "bob": 0}
    assert [list(waits(side).values()) for side in (qos, account, user)] == [
        [50, 0],
        [0, 100],
        [50, 100],
    ]
    assert "AccountingStorageTRES+=gres/gpu" in account["finding"][0]
    assert values(account, "mean_gpu_wait", "shut_out") == [100, 0]


def test_a_limit_is_laid_over_the_sites_own(tmp_path):
    (qos := tmp_path / "qos.txt").write_text("Name|MaxJobsPU|MaxWall\nnormal|1|00:30:00\n")
    site = write_site(
        tmp_path, [job(0, "-t 30", 1800)] * 2, CONF + "AccountingStorageEnforce=limits"
    )
    base, two, halves = sides(
        [*site, "--qos", qos], "QOS.Normal.MaxJobsPerUser=2", "QOS.normal.MaxWall=15 limits=split"
    )
    assert (waits(base), waits(two), two["warnings"]) == ({"ann": 900}, {"ann": 0}, [])
    assert values(halves, "jobs", "shut_out", "cut_short") == [2, 0, 0]


def test_a_cut_costs_nothing_unless_the_job_needed_the_time(tmp_path):
    jobs = [job(0, "-n 16 -t 120", 7000), job(0, "-t 120", 50, "bob"), job(9000, "", 99999, "cy")]
    _, refused, cut = sides(write_site(tmp_path, jobs), HOUR, f"{HOUR} limits=cut")
    assert values(refused, "shut_out") == [2] and "Add limits=cut" in refused["warnings"][-1]
    assert waits(cut) == {"ann": 0, "bob": 3600, "cy": 0}
    assert values(cut, "shut_out", "cut_short", "lost_cpu_hours") == [0, 2, 17]


def test_a_split_job_is_one_job_that_waits_between_its_pieces(tmp_path):
    jobs = [job(0, "-n 16 -t 120", 7000, id=1), job(10, "-n 16 -t 10", 500, "bob")]
    jobs += [job(20, "-t 1 -d afterok:1", 9, "cy"), job(50000, "-t 1", 9, "di")]
    (policy := tmp_path / "bob.py").write_text(FAVOUR_BOB)
    site = [*write_site(tmp_path, jobs), "--set", f"Policies={policy}"]
    base, split, slow = sides(site, f"{HOUR} limits=split", f"{HOUR} limits=split restart=2")
    assert waits(base) == {"ann": 0, "bob": 6990, "cy": 7480, "di": 0}
    assert waits(split) == {"ann": 500, "bob": 3590, "cy": 7480, "di": 0}
    assert waits(slow) == waits(split) | {"cy": 7600}
    same = ("jobs", "shut_out", "cancelled", "cut_short", "timeouts", "utilization")
    assert values(base, *same) == values(split, *same) == pytest.approx(values(slow, *same))
    slowdowns = [side["by_user"]["ann"]["mean_bounded_slowdown"]["value"] for side in (split, slow)]
    assert slowdowns == pytest.approx([7500 / 7000, 7620 / 7000])
    assert values(slow, "lost_cpu_hours") == [pytest.approx(16 * 120 / 3600)]


def test_the_charts_do_not_count_a_piece_as_waiting_for_the_one_before(tmp_path):
    site = write_site(tmp_path, [job(0, "-n 16 -t 120", 7000), job(9000, "-t 1", 9, "bob")])
    page = tmp_path / "r.html"
    rota("compare", *site, *QUICK, "--with", f"{HOUR} limits=split", "--report", page)
    for chart in "queue", "wait":
        _, split = data_of(page)["charts"][chart]["lines"]
        assert not any(value > 0 for value in split["series"]["values"])
    assert "No job waits." in markup_of(page)


def test_splitting_does_the_same_work_whatever_the_job(tmp_path):
    jobs = [
        job(0, "-t 100", 99999),
        job(0, "", 99999, "bob"),
        job(0, "-t 120 --array=1-3", 5000, "cy"),
        job(0, "-t 120 -N 4 -n 16", 5000, "di", patience=60),
        job(0, "-t 120 -N 9", 5000, "ed"),
        job(50000, "-t 1", 9, "flo"),
    ]
    site = [*write_site(tmp_path, jobs), "--set", "EnforcePartLimits=ALL"]
    base, split = sides(site, "Partition.main.MaxTime=25 limits=split")
    same = ("jobs", "shut_out", "cancelled", "cut_short", "timeouts", "held_cpu_hours")
    assert values(base, *same) == pytest.approx(values(split, *same))
    assert values(base, *same[:5]) == [6, 1, 1, 1, 2]


def test_moved_jobs_are_still_grouped_by_what_they_first_asked_for(tmp_path):
    jobs = [job(0, "-n 16 -t 120", 7000), job(1, "-t 5 -w n1", 9, "bob"), job(2, "-t 90", 9, "cy")]
    base, short, high = sides(
        write_site(tmp_path, jobs, TWO),
        "Jobs where Partition=main TimeLimit<=60 set Partition=short",
        "PriorityWeightQOS=100000 QOS.high.Priority=9 QOS.high.MaxJobs=0 "
        "Jobs where User=cy CPUs<4 set QOS=high",
    )
    assert waits(base)["bob"] == 6999 and waits(short) == waits(base) | {"bob": 0}
    assert list(short["by_partition"]) == ["main"]
    assert high["stopped"]["user"] == ["cy"]


def test_nodes_of_a_new_kind_have_a_price_and_a_rank(tmp_path):
    jobs = [job(0, "-N 1 -n 4 -t 60", 3600)] * 8
    result = compared(
        write_site(tmp_path, jobs),
        "name=two nodes=+2 price=100",
        "name=fat NodeName=f[1-2] CPUs=8 Partitions=main Price=300",
        "name=strict Partition.main.State=DOWN",
        "name=same PriorityWeightAge=999",
    )
    ranks = [(row["rank"], row["name"]) for row in result["ranking"]]
    assert ranks == [(1, "fat"), (2, "two"), (3, "baseline"), (3, "same"), (5, "strict")]
    prices = [(side["price"], side["price_per_hour_saved"]) for side in result["sides"][:3]]
    assert prices == [(None, None), (200, 100), (600, 150)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "block"])
def test_added_nodes_have_a_place_in_the_topology(tmp_path, kind):
    unit = "SwitchName" if kind == "tree" else "BlockName"
    rest = "SwitchName=top Switches=a,b" if kind == "tree" else "BlockSizes=4"
    (tmp_path / "topology.conf").write_text(f"{unit}=a Nodes=n[1-2]\n{unit}=b Nodes=n[3-4]\n{rest}")
    conf = CONF + f"TopologyPlugin=topology/{kind}\nSchedulerParameters+=max_switch_wait=9999\n"
    jobs = [job(0, "-w n3 -t 60", 3000, "bob"), job(0, "-w n4 -n 4 -t 60", 3000, "bob")]
    site = write_site(tmp_path, [*jobs, job(1, "-N 4 -n 16 --switches=1@99 -t 1", 9)], conf)
    line = "NodeName=x[1-2] CPUs=4 Partitions=main"
    new = "NodeName=x[1-4] CPUs=4 Partitions=main Topology=default:top:c"
    _, beside, named, own, loose = sides(site, "nodes=+2", f"{line} Topology=default:a", new, line)
    assert [waits(side)["ann"] for side in (beside, named, own)] == [0, 0, 0]
    assert "no place in the topology: x[1-2]" in loose["finding"][0] and not own["warnings"]


def test_a_sweep_varies_the_last_key_of_a_line(tmp_path):
    site = write_site(tmp_path, [job(0, "-t 30", 9), job(9000, "-t 1", 9)])
    vary = ("--vary", "ReservationName=m StartTime=60 Duration=1,2", "--vary", "nodes=+1")
    result = rota_json("sweep", *site, *QUICK, *vary, "--vary", "price=5")
    assert [values(point, "max_wait") for point in result["points"]] == [[120], [180]]
    assert [*result["points"][1]["settings"].values(), result["points"][1]["price"]] == [
        "2",
        "+1",
        "5",
        5,
    ]


@pytest.mark.slow
def test_tune_says_how_to_set_a_limit(site):
    vary = ("--vary", "Account.big.GrpJobs=3", "--trials", 1, "--repeats", 1)
    text = rota("tune", *site, *vary, "--minimize", "account.small.mean_wait").stdout
    assert text.endswith("Enforce=limits\n# sacctmgr modify account big set GrpJobs=3\n")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("maintenance=8h", "ReservationName=maint StartTime="),
        ("ReservationName=m StartTime=0", "a Duration or an EndTime"),
        ("ReservationName=m StartTime=999999 Duration=1", "outside the history"),
        ("ReservationName=m StartTime=0 Duration=8h", "not a length of time"),
        ("ReservationName=m StartTime=0 Duraton=1", "Did you mean Duration?"),
        ("ReservationName=m StartTime=0 Duration=1 Nodes=n9", "there is no node 'n9'"),
        ("ReservationName=m StartTime=0 Duration=1-0 Flags=DAILY", "until it comes again"),
        ("MaxWall=60", "QOS.NAME.MaxWall="),
        ("modify qos normal set MaxWall=60", "QOS.long.MaxWall=2-0"),
        ("QOS.nromal.MaxWall=60", "Did you mean 'normal'?"),
        ("QOS.normal.MaxWall=soon", "is not a time"),
        ("Account.bog.GrpJobs=1", "Did you mean 'big'?"),
        ("Account.big.MaxJobsPerUser=1", "Write QOS.NAME.MaxJobsPerUser="),
        ("QOS=high", "Jobs where"),
        ("Jobs where Account=big", "it sets nothing"),
        ("Jobs where Acount=big set Partition=main", "Did you mean Account?"),
        ("Jobs where Account=smal set Partition=main", "Did you mean small?"),
        ("Jobs where CPUs>99 set Partition=main", "no job of the history meets it"),
        ("Jobs set Partition=mian", "Did you mean 'main'?"),
        ("Jobs set QOS=high", "there is no QOS 'high'"),
        ("Jobs set TimeLimit=60", "limits=cut"),
        ("restart=5", "Add limits=split"),
        ("Partition.main.MaxTime=5 limits=split restart=5", "a shorter restart="),
        ("nodes=+1 price=25,000", "no mark of thousands"),
        ("price=5", "adds none"),
        ("NodeName=x1 Partitions=mian", "'NodeName=x1 Partitions=mian': there is no partition"),
    ],
)
def test_a_mistake_gets_its_fix(site, change, words):
    assert words in refusal("compare", *site, *QUICK, "--with", change)
