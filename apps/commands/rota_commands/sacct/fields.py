"""sacct's columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from rota.api import Accounts, JobRecord, StepRecord
from rota.notation import format_time
from rota_commands.common.ids import tres_ids, user_id
from rota_commands.common.table import Field
from rota_commands.common.time_format import TimeFormat
from rota_live.view import Call, ControllerView, Failure, group_name, user_name
from rota_slurm.getopt import Parsed

DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
BRIEF = "JobID,State,ExitCode"
LONG = (
    "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,"
    "MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,"
    "MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,"
    "ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,"
    "MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,"
    "ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,"
    "TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,"
    "TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"
)
_NOT_MEASURED = """
    AdminComment:15 AveCPUFreq:10 AveDiskRead:14 AveDiskWrite:14 AvePages:10 AveVMSize:10
    BlockID:16 ConsumedEnergy:14 ConsumedEnergyRaw:17 Container:19 DBIndex:-21 Layout:9
    MaxDiskRead:12 MaxDiskReadNode:15 MaxDiskReadTask:15 MaxDiskWrite:12 MaxDiskWriteNode:16
    MaxDiskWriteTask:16 MaxPages:8 MaxPagesNode:12 MaxPagesTask:14 MaxRSSTask:10 MaxVMSize:10
    MaxVMSizeNode:14 MaxVMSizeTask:14 McsLabel:12 MinCPU:10 MinCPUNode:10 MinCPUTask:10
    ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13 ReqCPUFreqMin:13 ReservationId:8
    TRESUsageInMaxNode:18 TRESUsageInMaxTask:18 TRESUsageInMin:14 TRESUsageInMinNode:18
    TRESUsageInMinTask:18 TRESUsageOutAve:15 TRESUsageOutMax:15 TRESUsageOutMaxNode:19
    TRESUsageOutMaxTask:19 TRESUsageOutMin:15 TRESUsageOutMinNode:19 TRESUsageOutMinTask:19
    TRESUsageOutTot:15 WCKeyID:10 Extra:14 FailedNode:8
"""
"""These stay empty, as in Slurm without the plugins that fill them, so that formats still work."""
_UNITS = "KMGTP"


@dataclass(slots=True)
class Row:
    """A job's line, or with `step` the line of one of its steps."""

    job: JobRecord
    steps: Sequence[StepRecord]
    """The steps whose CPU time adds up to this line's."""
    label: str
    step: StepRecord | None = None
    tasks: Sequence[int] = ()
    """The pending tasks of an array that it stands for."""
    throttle: int | None = None
    derived_exit: tuple[int, int] = (0, 0)
    """Of all of the job's steps, whether or not they are shown."""

    @property
    def own(self) -> JobRecord | StepRecord:
        return self.step or self.job

    @property
    def suffix(self) -> str:
        return f".{self.step.step}" if self.step else ""

    @property
    def cpus(self) -> int:
        """Those that it was given."""
        return 0 if self.own.start is None and self.own.end is None else self.own.cpus

    @property
    def user_cpu(self) -> float:
        return sum(step.user_cpu for step in self.steps)

    @property
    def system_cpu(self) -> float:
        return sum(step.system_cpu for step in self.steps)


def association_id(job: JobRecord, accounts: Accounts) -> int:
    return accounts.row(job.account, job.user, job.partition) + 1


def sluid(job: JobRecord, *, original: bool = False) -> str:
    """An id that is new for each attempt, as `%S` gives it in a file's name."""
    return f"{job.number}-{0 if original else job.attempt}"


def own_std_err(job: JobRecord) -> str:
    """Empty if errors go with the output."""
    return "" if job.std_err == job.std_out else job.std_err


def reason_of(job: JobRecord) -> str:
    """Once a job has stopped waiting, Slurm does not count waiting its turn as a reason."""
    ordinary = job.state != "PENDING" and job.reason in ("Priority", "Resources")
    return "None" if ordinary or not job.reason else job.reason


def _cpu_time(seconds: float) -> str:
    whole, thousandths = divmod(int(seconds * 1000), 1000)
    if seconds and whole < 3600:
        return f"{whole // 60:02}:{whole % 60:02}.{thousandths:03}"
    return format_time(whole)


def _of_job(read: Callable[[JobRecord], object]) -> Callable[[Row], object]:
    return lambda row: None if row.step else read(row.job)


def _of_ended_step(read: Callable[[StepRecord], object]) -> Callable[[Row], object]:
    return lambda row: read(row.step) if row.step and row.step.end is not None else None


class Fields:
    def __init__(self, call: Call, controller: ControllerView, options: Parsed) -> None:
        self.site, self._clock = controller.site, TimeFormat(call, controller.now)
        self._unit, self._converting = options.get("units"), "noconvert" not in options
        if self._unit is not None and not re.fullmatch(f"(?i)[{_UNITS}]B?", self._unit):
            raise Failure(f"Invalid unit type {self._unit!r}. Possible options are '{_UNITS}'")
        self._reader = None if controller.is_operator else call.caller.uid
        self.group_name, self._user_id = cache(group_name), cache(user_id)
        self.user_name = cache(lambda who: who and (user_name(who) or who))
        self.tres_ids = tres_ids(self.site.cluster.tres)
        empty = (item.split(":") for item in _NOT_MEASURED.split())
        fields = [Field[Row](name, int(width), lambda row: None) for name, width in empty]
        fields += self._names() + self._times() + self._resources() + self._usage()
        self.all = sorted(fields, key=lambda field: field.header.lower())

    def elapsed(self, row: Row) -> int:
        if not row.step:
            return row.job.elapsed(self._clock.now)
        return max((self._clock.now if row.step.end is None else row.step.end) - row.step.start, 0)

    def waited(self, job: JobRecord) -> int:
        until = next(t for t in (job.start, job.end, self._clock.now) if t is not None)
        return 0 if job.eligible is None else max(until - job.eligible, 0)

    def _size(self, kilobytes: int) -> str:
        amount, power = float(kilobytes), 0
        if self._unit:
            power = _UNITS.index(self._unit[0].upper())
            amount /= 1024**power
        while not self._unit and amount >= 1024 and amount % 512 == 0 and power < 4:
            amount, power = amount / 1024, power + 1
        return f"{amount:.{0 if amount.is_integer() else 2}f}{_UNITS[power]}" if amount else "0"

    def _memory(self, megabytes: int) -> str:
        return self._size(megabytes * 1024) if self._unit or self._converting else f"{megabytes}M"

    def _rss(self, step: StepRecord) -> str | None:
        return None if step.max_rss_kb is None else self.used(step.max_rss_kb)

    def used(self, kilobytes: int) -> str:
        """A size that was measured."""
        return self._size(kilobytes) if self._unit or self._converting else str(kilobytes * 1024)

    def gpu_use(self, step: StepRecord, among: int) -> dict[str, str]:
        """Its totals, divided among so many tasks."""
        shown = {}
        if step.gpu_memory_kb is not None:
            shown["gres/gpumem"] = self.used(step.gpu_memory_kb // among)
        if step.gpu_utilization is not None:
            shown["gres/gpuutil"] = str(step.gpu_utilization // among)
        return shown

    def tres(self, tres: Mapping[str, int]) -> str:
        return ",".join(
            f"{name}={self._memory(amount) if name == 'mem' else amount}"
            for name, amount in sorted(tres.items(), key=lambda item: f"{item[0]}=")
            if amount
        )

    def _state(self, row: Row) -> str:
        if not row.step and row.job.state == "CANCELLED" and row.job.cancelled_by:
            uid = self._user_id(row.job.cancelled_by)
            return f"CANCELLED by {row.job.cancelled_by if uid is None else uid}"
        return row.own.state

    def submit_line(self, row: Row) -> str | None:
        """It may hold a script or variables, by `--wrap` and `--export`, and those are private."""
        return row.own.submit_line if self._reader in (None, row.job.uid) else None

    @staticmethod
    def licenses(job: JobRecord) -> str:
        """An older record has only those that AccountingStorageTRES tracks."""
        asked = ((name.partition("license/")[2], count) for name, count in job.req_tres.items())
        return job.licenses or ",".join(f"{name}:{count}" for name, count in asked if name)

    def _names(self) -> list[Field[Row]]:
        accounts = self.site.accounts
        qos_ids = {name: number for number, name in enumerate(accounts.qos, 1)}
        return [
            Field("Account", 10, lambda row: row.job.account),
            Field("AssocID", 7, lambda row: association_id(row.job, accounts)),
            Field("Cluster", 10, lambda row: row.job.cluster),
            Field("Comment", 14, _of_job(lambda job: job.comment)),
            Field("Constraints", 19, _of_job(lambda job: job.constraints)),
            Field("DerivedExitCode", 15, lambda r: None if r.step else "%d:%d" % r.derived_exit),  # noqa: UP031
            Field("ExitCode", 8, lambda row: f"{row.own.exit_code}:{row.own.signal}"),
            Field("Exclusive", 14, _of_job(lambda job: job.exclusive)),
            Field("Flags", 19, _of_job(lambda job: "StartReceived")),
            Field("GID", 6, _of_job(lambda job: job.gid)),
            Field("Group", 9, _of_job(lambda job: self.group_name(job.gid))),
            Field("JobID", -12, lambda row: row.label + row.suffix),
            Field("JobIDRaw", -12, lambda row: f"{row.job.number}{row.suffix}"),
            Field("JobName", 10, lambda row: row.own.name, "name"),
            Field("Licenses", 10, _of_job(self.licenses)),
            Field("OriginalSLUID", 14, lambda row: sluid(row.job, original=True)),
            Field("SLUID", 14, lambda row: sluid(row.job)),
            Field("ReqReservation", 20, _of_job(lambda job: job.reservation)),
            Field("OverSubscribe", 14, _of_job(lambda job: job.oversubscribe)),
            Field("Partition", 10, _of_job(lambda job: job.partition)),
            Field("Priority", 10, _of_job(lambda job: job.priority)),
            Field("QOS", 10, _of_job(lambda job: job.qos)),
            Field("QOSRAW", 6, _of_job(lambda job: qos_ids.get(job.qos, 0))),
            Field("QOSREQ", 10, _of_job(lambda job: job.req_qos)),
            Field("Reason", 22, _of_job(reason_of)),
            Field("Reservation", 20, _of_job(lambda job: job.reservation)),
            Field("Restarts", 8, _of_job(lambda job: job.attempt)),
            Field("SegmentSize", 11, _of_job(lambda job: job.segment_size)),
            Field("State", 10, self._state),
            Field("StdErr", 20, _of_job(own_std_err)),
            Field("StdIn", 20, _of_job(lambda job: job.std_in)),
            Field("StdOut", 20, _of_job(lambda job: job.std_out)),
            Field("SubmitLine", 20, self.submit_line),
            Field("SystemComment", 15, _of_job(lambda job: job.message)),
            Field("UID", 6, _of_job(lambda job: job.uid)),
            Field("User", 9, _of_job(lambda job: job.user)),
            Field("WCKey", 10, _of_job(lambda job: job.wckey)),
            Field("WorkDir", 20, _of_job(lambda job: job.work_dir)),
        ]

    def _times(self) -> list[Field[Row]]:
        def stamp(moment: int | None) -> str:
            return self._clock.stamp(moment, "Unknown")

        def limit(show: Callable[[int], object]) -> Callable[[Row], object]:
            return _of_job(lambda job: show(job.time_limit) if job.time_limit else "UNLIMITED")

        def start(row: Row) -> str:
            return "None" if row.own.start is None and row.own.end else stamp(row.own.start)

        def waited_cpu(job: JobRecord) -> int:
            return self.waited(job) * job.req_tres.get("cpu", job.cpus)

        return [
            Field("CPUTime", 10, lambda row: format_time(self.elapsed(row) * row.own.cpus)),
            Field("CPUTimeRAW", 10, lambda row: self.elapsed(row) * row.own.cpus),
            Field("Elapsed", 10, lambda row: format_time(self.elapsed(row))),
            Field("ElapsedRaw", 10, self.elapsed),
            Field("Eligible", 19, lambda r: stamp(r.step.start if r.step else r.job.eligible)),
            Field("End", 19, lambda row: stamp(row.own.end)),
            Field("Planned", 10, _of_job(lambda job: format_time(self.waited(job)))),
            Field("PlannedCPU", 10, _of_job(lambda job: format_time(waited_cpu(job)))),
            Field("PlannedCPURAW", 13, _of_job(waited_cpu)),
            Field("Start", 19, start),
            Field("Submit", 19, lambda row: stamp(row.step.start if row.step else row.job.submit)),
            Field("Suspended", 10, lambda r: format_time(0 if r.step else r.job.suspended)),
            Field("Timelimit", 10, limit(format_time)),
            Field("TimelimitRaw", 10, limit(lambda seconds: -(-seconds // 60))),
        ]

    def _resources(self) -> list[Field[Row]]:
        def asked(name: str) -> Callable[[Row], object]:
            def read(row: Row) -> int:
                given = row.own.cpus if name == "cpu" else row.own.nodes
                return given if row.step else row.job.req_tres.get(name, given)

            return read

        return [
            Field("AllocCPUS", 10, lambda row: row.cpus),
            Field("AllocNodes", 10, lambda row: 0 if row.own.start is None else row.own.nodes),
            Field("AllocTRES", 10, lambda row: self.tres(row.own.alloc_tres)),
            Field("NCPUS", 10, lambda row: row.cpus),
            Field("NNodes", 8, lambda row: row.own.nodes),
            Field("NodeList", 15, lambda row: row.own.node_list or "None assigned"),
            Field("NTasks", 8, lambda row: row.step and row.step.tasks),
            Field("ReqCPUS", 8, asked("cpu")),
            Field("ReqMem", 10, _of_job(lambda job: self._memory(job.req_tres.get("mem", 0)))),
            Field("ReqNodes", 8, asked("node")),
            Field("ReqTRES", 10, _of_job(lambda job: self.tres(job.req_tres))),
        ]

    def _usage(self) -> list[Field[Row]]:
        def cpu(step: StepRecord, among: int) -> str:
            return format_time(int((step.user_cpu + step.system_cpu) / max(among, 1)))

        def lone_rss(step: StepRecord) -> str | None:
            """Only the largest task is measured, so an average or a total is known for one."""
            return self._rss(step) if step.tasks == 1 else None

        def listed(step: StepRecord, among: int | None, memory: str | None) -> str:
            """Totals divided `among` tasks, or with None just the memory."""
            shown = {"cpu": cpu(step, among), **self.gpu_use(step, among)} if among else {}
            return ",".join(f"{key}={v}" for key, v in (shown | {"mem": memory}).items() if v)

        def largest(step: StepRecord) -> str:
            return listed(step, 1 if step.tasks == 1 else None, self._rss(step))

        return [
            Field("AveCPU", 10, _of_ended_step(lambda step: cpu(step, step.tasks))),
            Field("AveRSS", 10, _of_ended_step(lone_rss)),
            Field("MaxRSS", 10, _of_ended_step(self._rss)),
            Field("MaxRSSNode", 10, _of_ended_step(lambda step: step.max_rss_node)),
            Field("SystemCPU", 10, lambda row: _cpu_time(row.system_cpu)),
            Field("TotalCPU", 10, lambda row: _cpu_time(row.user_cpu + row.system_cpu)),
            Field("UserCPU", 10, lambda row: _cpu_time(row.user_cpu)),
            Field(
                "TRESUsageInAve", 14, _of_ended_step(lambda s: listed(s, s.tasks or 1, lone_rss(s)))
            ),
            Field("TRESUsageInMax", 14, _of_ended_step(largest)),
            Field("TRESUsageInTot", 14, _of_ended_step(lambda s: listed(s, 1, lone_rss(s)))),
        ]
