"""Small sacct exports."""

from datetime import UTC, datetime

EPOCH = 1_718_000_000  # 2024-06-10T06:13:20 UTC


def moment(seconds):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def row(job_id, submit=0, start=0, run=60, eligible=None, **cells):
    """A job that ran, or with `start=None` one that was cancelled after `run` seconds."""
    ran = start is not None
    return {
        "JobID": str(job_id),
        "JobName": "job",
        "User": "ann",
        "Account": "physics",
        "Partition": "batch",
        "Submit": moment(submit),
        "Eligible": moment(submit if eligible is None else eligible),
        "Start": moment(start) if ran else "None",
        "End": moment((start if ran else submit) + run),
        "Elapsed": f"{run // 3600:02}:{run // 60 % 60:02}:{run % 60:02}" if ran else "00:00:00",
        "Timelimit": "02:00:00",
        "ReqCPUS": "4",
        "ReqNodes": "1",
        "ReqMem": "8G",
        "ReqTRES": "",
        "AllocTRES": "cpu=4,mem=8G,node=1" if ran else "",
        "NodeList": "n1" if ran else "None assigned",
        "Constraints": "",
        "State": "COMPLETED" if ran else "CANCELLED by 1000",
        "SubmitLine": "sbatch job.sh",
    } | cells


def step(job, name="batch"):
    blank = dict.fromkeys(("User", "Partition", "Timelimit", "ReqMem", "SubmitLine"), "")
    return job | blank | {"JobID": f"{job['JobID']}.{name}", "JobName": name}


def table(rows, delimiter="|", columns=None, end=""):
    """As sacct prints it, with nothing escaped."""
    columns = columns or list(rows[0])
    lines = [columns, *([job[column] for column in columns] for job in rows)]
    return "".join(delimiter.join(cells) + end + "\n" for cells in lines)
