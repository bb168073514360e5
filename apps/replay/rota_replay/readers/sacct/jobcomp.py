"""The log of jobcomp/filetxt, restated as sacct's rows."""

import re
from collections.abc import Iterable, Iterator

from rota_replay.readers.sacct.columns import Export, Row, in_batches, positions_of

_COLUMNS = {
    "JobId": "JobID",
    "UserId": "User",
    "Name": "JobName",
    "JobState": "State",
    "Partition": "Partition",
    "TimeLimit": "TimelimitRaw",
    "StartTime": "Start",
    "EndTime": "End",
    "NodeList": "NodeList",
    "NodeCnt": "AllocNodes",
    "ProcCnt": "AllocCPUS",
    "ReservationName": "Reservation",
    "Gres": "ReqGRES",
    "Tres": "AllocTRES",
    "Account": "Account",
    "QOS": "QOS",
    "Cluster": "Cluster",
    "SubmitTime": "Submit",
    "EligibleTime": "Eligible",
}
_OTHERS = (
    *("GroupId", "WorkDir", "WcKey", "DerivedExitCode", "ExitCode", "ArrayJobId", "ArrayTaskId"),
    *("HetJobId", "HetJobOffset", "PackJobId", "PackJobOffset"),
)
_KEY = re.compile(rf"(?:^|\s)({'|'.join((*_COLUMNS, *_OTHERS))})=")


def jobcomp_export(lines: Iterable[str], head: str) -> Export:
    """`head` is the top of the file, which shows what this version of Slurm writes."""
    present = set(_KEY.findall(head))
    keys = [key for key in _COLUMNS if key in present]
    positions = positions_of([*(_COLUMNS[key] for key in keys), "JobIDRaw"])

    def rows() -> Iterator[Row]:
        begun = False
        for number, line in enumerate(lines, 1):
            pieces = _KEY.split(line.strip())
            job = dict(zip(pieces[1::2], pieces[2::2], strict=True))
            if "JobId" in job and "EndTime" in job:
                begun, raw = True, job["JobId"]
                if "ArrayTaskId" in job and "ArrayJobId" in job:
                    job["JobId"] = f"{job['ArrayJobId']}_{job['ArrayTaskId']}"
                job["UserId"] = job.get("UserId", "").partition("(")[0]
                yield number, [*(job.get(key, "") for key in keys), raw]
            elif job or (begun and line.strip()):
                yield number, "the line is not a whole jobcomp record"

    return Export(positions, in_batches(rows()))
