"""One history, saved in many ways, gives one result."""

import csv
import io
import json
import random
from datetime import datetime

import pytest

from rota.errors import InputError
from rota_slurm.conf import parse_config
from support.sacct import EPOCH, moment, row, step, table

FIRST = row(7, 0, 5, 3700, ReqTRES="cpu=4,mem=8G,node=1,gres/gpu=2")
ROWS = [FIRST, step(FIRST), step(FIRST, "0"), row(8, 10, None, 30), row(9, 4 * 86400, 4 * 86400)]
TIMES = ("Submit", "Eligible", "Start", "End")


def essence(history):
    return [
        (j.id, j.at, j.runtime, j.outcome, j.patience, j.recorded_start, j.request())
        for j in history.submissions
    ]


def as_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([rows[0], *(job.values() for job in rows)])
    return file.getvalue()


def fixed(rows):
    lines = [list(rows[0]), ["-" * 36] * len(rows[0]), *(job.values() for job in rows)]
    return "".join("".join(f"{cell:>36} " for cell in cells) + "\n" for cells in lines)


def retimed(write):
    def convert(text):
        return write(datetime.fromisoformat(text + "Z")) if text[0].isdigit() else text

    return as_csv([job | {key: convert(job[key]) for key in TIMES} for job in ROWS])


LAYOUTS = {
    "closing pipe": table(ROWS, end="|"),
    "other delimiter": table(ROWS, "^|^"),
    "tabs": table(ROWS, "\t"),
    "commas, unquoted": table(ROWS, ","),
    "padded": table(ROWS, " | "),
    "csv": as_csv(ROWS),
    "csv, all quoted": as_csv(ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
    "fixed width": fixed(ROWS),
    "reversed columns": table(ROWS, columns=list(FIRST)[::-1]),
    "lower case": table([{key.lower(): cell for key, cell in job.items()} for job in ROWS]),
    "title and blanks": "Jobs of June\n\n" + table(ROWS).replace("\n", "\n\n"),
    "spreadsheet's blanks": "June,,\n" + as_csv(ROWS).replace("\r\n", "\r\n" + "," * 19 + "\r\n"),
    "two exports joined": table(ROWS[:4]) + table(ROWS[3:]),
    "ids as floats": table(
        [job | {"JobID": job["JobID"] + ".0" * bool(job["User"])} for job in ROWS]
    ),
    "step 7.0 as 7": table(ROWS).replace("7.0|", "7|"),
    "unix time": retimed(lambda t: f"{t.timestamp():.0f}"),
    "serial days": retimed(lambda t: f"{t.timestamp() / 86400 + 25569:.8f}"),
    **{
        pattern: retimed(lambda t, pattern=pattern: t.strftime(pattern))
        for pattern in (
            *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000%z", "%Y/%m/%d %H:%M:%S", "%c"),
            *("%d.%m.%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d-%b-%Y %X"),
        )
    },
}


def test_the_plain_export(read_text):
    first, cancelled, _ = read_text(table(ROWS)).submissions
    assert (first.id, first.at, first.recorded_start) == ("7", EPOCH, EPOCH + 5)
    assert (first.runtime, first.recorded_nodes, first.name) == (3700, "n1", "job")
    assert (cancelled.patience, cancelled.abandoned, cancelled.recorded_start) == (30, True, None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_jobs(read_text, layout):
    history = read_text(LAYOUTS[layout])
    assert essence(history) == essence(read_text(table(ROWS)))
    assert not history.notices


def test_without_a_header_the_columns_have_to_be_named(read_text):
    text = table(ROWS).partition("\n")[2]
    with pytest.raises(InputError, match="--columns"):
        read_text(text)
    assert essence(read_text(text, columns=",".join(FIRST))) == essence(read_text(table(ROWS)))


def test_an_xdmod_log_is_known_by_its_shape_and_says_so(read_text):
    times = "|".join(moment(t) for t in (0, 0, 5, 65))
    history = read_text(
        f"7|7|c|batch|normal|physics|g|1|ann|1|{times}|00:01:00|0:0|COMPLETED|1|2|2|"
        "2147486448Mn|cpu=2|cpu=2|Partition_Limit|n1|job\n"
    )
    spec = history.submissions[0].spec
    assert (spec.user, spec.tasks, spec.memory_per_cpu, spec.time_limit) == ("ann", 2, 2800, None)
    assert "XDMoD" in history.notices[0]


def test_a_missing_column_comes_with_the_command_to_run(read_text):
    with pytest.raises(InputError, match=r"\(Submit\), or their size.*sacct -a -D .* -o JobID,"):
        read_text(table(ROWS, columns=["JobID", "Start", "End"]))


def test_three_columns_are_enough_and_the_rest_is_said_to_be_assumed(read_text):
    history = read_text(table([FIRST], columns=["Submit", "Elapsed", "ReqCPUS"]))
    assert [(j.id, j.runtime, j.spec.tasks) for j in history.submissions] == [("1", 3700, 4)]
    assert "any step counts as a job" in history.notices[0] and len(history.notices) == 6


def test_values_cut_short_are_counted(read_text):
    cut = row(1, User="annabel+", State="OUT_OF_ME+", ReqTRES="billing=4+")
    history = read_text(fixed([cut, step(cut, "ba+")]))
    assert [job.outcome for job in history.submissions] == ["OUT_OF_MEMORY"]
    assert ["cut short" in what for what in history.adjusted] == [True]


@pytest.mark.parametrize("end", ["", "|"])
@pytest.mark.parametrize("last", ["SubmitLine", "State"])
def test_pipes_and_newlines_go_back_into_their_fields(read_text, end, last):
    rng = random.Random(1)

    def text():
        return "".join(rng.choices(["x", "y z", "|", "||", "\n", '"', ";"], k=rng.randrange(4)))

    rows = [
        row(n, JobName=f"a{text()}b", SubmitLine=f"sbatch --wrap={text()}x")
        | {"Constraints": rng.choice(["", "a", "a|b", "a|b|c"])}
        for n in range(1, 400)
    ]
    history = read_text(table(rows, columns=sorted(FIRST, key=last.__eq__), end=end))
    got = [(job.id, job.name, job.spec.features or "") for job in history.submissions]
    assert got == [(job["JobID"], job["JobName"], job["Constraints"]) for job in rows]
    assert not history.dropped


@pytest.mark.parametrize("write", [table, as_csv])
@pytest.mark.parametrize("batch", [1, 2, 5])
def test_it_does_not_matter_where_a_batch_of_rows_ends(read_text, monkeypatch, write, batch):
    rows = []
    for n in range(1, 30):
        job = row(n, n, None if n % 7 == 0 else n, JobName=["é", "a|b", "a\n\nb", "c"][n % 4])
        job["SubmitLine"] = f"sbatch -d afterok:{n - 1} job.sh" + "\nmore" * (n % 5 == 0)
        rows += [job, step(job, "0")][: 1 + n % 3]
    text = write([*rows, rows[0]])
    whole = read_text(text)
    assert (len(whole.submissions), whole.dropped) == (29, {"repeated row": 1})
    monkeypatch.setattr("rota_slurm.table.BATCH_ROWS", batch)
    assert read_text(text) == whole


def test_a_few_unreadable_rows_are_counted_and_many_are_an_error(read_text):
    rows = [row(n) for n in range(1, 11)]
    history = read_text(table(rows)[:-150])
    assert (len(history.submissions), history.dropped) == (9, {"unreadable row": 1})
    assert "sacct:11: the row has" in history.notices[0]
    with pytest.raises(InputError, match=r"sacct:2: ReqMem: 'lots' is not a size.*9 more rows"):
        read_text(table([job | {"ReqMem": "lots"} for job in rows]))


def test_a_date_that_can_be_read_two_ways_needs_a_format(read_text):
    text = "Submit,Elapsed,NCPUS\n01/02/2024 10:00:00,00:01:00,1\n"
    with pytest.raises(InputError, match=r"sacct:2: .*--time-format"):
        read_text(text)
    (job,) = read_text(text, time_format="%d/%m/%Y %H:%M:%S").submissions
    assert job.at == datetime.fromisoformat("2024-02-01T10:00Z").timestamp()


def test_the_hour_that_autumn_repeats(read_text):
    """In Berlin, 03:00 became 02:00 at 01:00 UTC."""
    text = "JobID|Submit|Start|End|Elapsed|NCPUS\n" + "".join(
        f"{n}|{'|'.join(f'2024-10-27T{t}:00' for t in times.split())}|{elapsed}|1\n"
        for n, times, elapsed in [
            (1, "01:50 02:40 02:10", "00:30:00"),
            (2, "01:55 02:40 03:10", "00:30:00"),
            (3, "02:50 02:05 02:06", "00:01:00"),
            (4, "02:10 02:10 02:11", "00:01:00"),
        ]
    )
    change = datetime.fromisoformat("2024-10-27T01:00Z").timestamp()
    jobs = read_text(text, timezone="Europe/Berlin").submissions
    minutes = [((job.at - change) / 60, (job.recorded_start - change) / 60) for job in jobs]
    assert minutes == [(-70, -20), (-65, 40), (-10, 5), (10, 10)]
    assert any("--timezone" in notice for notice in read_text(text).notices)


def test_one_cluster_of_several(read_text):
    text = table([row(1, Cluster="a"), row(2, Cluster="b")])
    assert "--cluster: 'a', 'b'" in read_text(text).notices[0]
    assert [job.id for job in read_text(text, cluster="b").submissions] == ["2"]
    with pytest.raises(InputError, match="no job of cluster 'c'"):
        read_text(text, cluster="c")


def json_job(new):
    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0} if new else value

    tres = [{"type": "cpu", "count": 4}, {"type": "gres", "name": "gpu", "count": 1}]
    tres += [{"type": "node", "count": 1}, {"type": "energy", "count": -2}]
    memory = {"memory_per_cpu": number(500)} if new else {"memory": 2**63 + 500}
    return {
        "job_id": 12,
        "user": "ann",
        "array": {"job_id": 10, "task_id": number(0)},
        "time": {"submission": EPOCH, "eligible": EPOCH, "start": EPOCH + 5, "end": EPOCH + 65}
        | {"elapsed": 60, "limit": number(30)},
        "state": {"current": ["FAILED"] if new else "FAILED"},
        "required": {"CPUs": 4} | memory,
        "tres": {"requested": tres, "allocated": tres},
        "steps": [{"name": "x" * 300_000}],
    }


@pytest.mark.parametrize("new", [False, True])
def test_json_of_old_and_new_versions(read_text, new):
    text = json.dumps({"meta": {}, "jobs": [json_job(new)], "errors": []}, indent=new or None)
    (job,) = read_text(text).submissions
    assert (job.id, job.number, job.runtime, job.outcome) == ("10_0", 12, 60, "FAILED")
    spec = job.spec
    assert (spec.tasks, spec.memory_per_cpu, spec.time_limit) == (4, 500, 1800)
    assert [(gres.name, gres.count) for gres in spec.gres] == [("gpu", 1)]
    with pytest.raises(InputError, match="broken or cut short"):
        read_text(text[:-40])


@pytest.mark.parametrize("title", ["", "$ sacct --json\n\n", "# June\n"])
def test_json_under_a_title_and_with_numbers_as_text(read_text, title):
    plain = json_job(False) | {"array": {"job_id": 0}, "het": {"job_id": 0}, "steps": []}
    text = json.dumps({"jobs": [plain]}, indent=1)
    as_text = json.dumps(json.loads(text, parse_int=str), indent=1)
    history = read_text(title + as_text)
    assert history == read_text(text) and history.submissions[0].id == "12"


def test_jobcomp(read_text):
    (job,) = read_text(
        f"JobId=12 UserId=ann(1000) GroupId=g(1) Name=my job JobState=TIMEOUT Partition=batch "
        f"TimeLimit=1 StartTime={moment(5)} EndTime={moment(75)} NodeList=n[1-2] NodeCnt=2 "
        f"ProcCnt=8 WorkDir=/a b Account=physics SubmitTime={moment(0)} ArrayJobId=10 "
        "ArrayTaskId=2 ExitCode=0:0\n"
    ).submissions
    assert (job.id, job.name, job.runtime, job.outcome) == ("10_2", "my job", 70, "TIMEOUT")
    assert (job.spec.user, job.spec.nodes, job.spec.tasks, job.spec.time_limit) == ("ann", 2, 8, 60)


@pytest.mark.parametrize(
    "layout", ["closing pipe", "csv", "fixed width", "commas, unquoted", "json"]
)
def test_a_damaged_export_gives_jobs_or_a_message_and_never_a_traceback(read_text, layout):
    rng = random.Random(2)
    small = json_job(True) | {"steps": []}
    text = LAYOUTS.get(layout) or json.dumps({"jobs": [small, small | {"job_id": 13}]})
    pieces = [
        "",
        "|",
        "\n",
        '"',
        ",",
        "9" * 30,
        "-",
        "+",
        "_[",
        "²",
        "0",
        " ",
        "null",
        "[]",
        "1e999",
    ]
    outcomes = set()
    for _ in range(120):
        damaged = text
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(damaged))
            damaged = damaged[:at] + rng.choice(pieces) + damaged[at + rng.randrange(4) :]
        try:
            history = read_text(damaged)
        except InputError:
            outcomes.add("message")
        else:
            assert all(job.request() and job.runtime >= 0 for job in history.submissions)
            assert parse_config(history.inferred_conf).cluster.nodes
            outcomes.add("jobs")
    assert outcomes == {"message", "jobs"}
