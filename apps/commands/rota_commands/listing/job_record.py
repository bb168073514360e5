"""All of one job, as the paragraph of `scontrol show job`."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rota.notation import compress_hostlist, format_size, format_time
from rota_commands.listing.gres import with_devices
from rota_commands.listing.job_fields import NULL
from rota_commands.listing.jobs import JobLine, per_gpu
from rota_slurm.ranges import format_ranges
from rota_slurm.tres import format_tres


def describe_job(line: JobLine, detailed: bool) -> Iterator[str]:
    job, spec, shape, stamp = line.job, line.job.spec, line.job.shape, line.snapshot.clock.stamp
    details, (code, signal) = line.details, line.exit()
    array = ""
    if job.array_id is not None:
        throttle = f"ArrayTaskThrottle={line.throttle} " if line.throttle else ""
        array = f"ArrayJobId={job.array_id} ArrayTaskId={line.task_list()} {throttle}"
    yield f"JobId={line.number} {array}JobName={spec.name}"
    yield f"UserId={job.user}({details.uid}) GroupId={details.group}({details.gid}) MCS_label=N/A"
    yield (
        f"Priority={line.priority} Nice={spec.nice} Account={job.account or NULL} "
        f"QOS={job.qos or NULL}" + (f" WCKey={spec.wckey}" if spec.wckey else "")
    )
    yield (
        f"JobState={job.state} Reason={line.reason().replace(' ', '_')} "
        f"Dependency={line.dependency() or NULL}"
    )
    yield (
        f"Requeue={line.may_requeue():d} Restarts={job.attempt} BatchFlag={spec.type == 'batch':d} "
        f"Reboot=0 ExitCode={code}:{signal}"
    )
    if detailed:
        yield f"DerivedExitCode={line.derived_exit_code()}"
    yield (
        f"RunTime={format_time(line.elapsed())} TimeLimit={format_time(job.time_limit)} "
        f"TimeMin={format_time(spec.time_min) if spec.time_min else 'N/A'}"
    )
    yield f"SubmitTime={stamp(job.submit)} EligibleTime={stamp(line.eligible(), 'Unknown')}"
    yield f"AccrueTime={stamp(job.eligible, 'Unknown')}"
    yield (
        f"StartTime={stamp(line.start(), 'Unknown')} EndTime={stamp(line.end(), 'Unknown')} "
        f"Deadline={stamp(spec.deadline)}"
    )
    yield (
        f"SuspendTime={stamp(job.suspended_at, 'None')} "
        f"SecsPreSuspend={line.elapsed() if job.suspended_at else 0} "
        "LastSchedEval=Unknown Scheduler=Main"
    )
    yield f"Partition={line.partition} AllocNode:Sid={details.submit_host}:0"
    yield (
        f"ReqNodeList={compress_hostlist(spec.node_list) or NULL} "
        f"ExcNodeList={compress_hostlist(spec.exclude) or NULL}"
    )
    yield f"NodeList={line.node_list()}"
    if job.placement:
        yield f"BatchHost={line.first_node()}"
    top = f"-{spec.max_nodes}" if spec.max_nodes and not job.placement else ""
    listed = "" if job.placement else ",".join(str(size.min_nodes) for size in shape.sizes[::-1])
    nodes = listed or f"{line.node_count()}{top}"
    yield (
        f"NumNodes={nodes} NumCPUs={job.cpus} NumTasks={line.task_count()} "
        f"CPUs/Task={shape.cpus_per_task} ReqB:S:C:T=0:0:*:{spec.threads_per_core or '*'}"
    )
    yield f"ReqTRES={format_tres(line.requested_tres())}"
    yield f"AllocTRES={format_tres(line.tres()) if job.placement else NULL}"
    yield (
        f"Socks/Node=* NtasksPerN:B:S:C={spec.tasks_per_node or 0}:0:*:{spec.tasks_per_core or '*'}"
        " CoreSpec=*"
    )
    if detailed:
        yield from _by_node(line)
    per = "TRES" if shape.memory_per_gpu else "CPU" if shape.memory_per_cpu else "Node"
    memory = shape.memory_per_gpu or shape.memory_per_cpu or shape.memory or 0
    yield (
        f"MinCPUsNode={shape.min_free_cpus} "
        f"MinMemory{per}={format_size(memory)} "
        f"MinTmpDiskNode={format_size(spec.min_tmp_disk or 0)}"
    )
    yield f"Features={spec.features or NULL} DelayBoot=00:00:00"
    if spec.reservation:
        yield f"Reservation={spec.reservation}"
    yield (
        f"OverSubscribe={line.sharing()} Exclusive={line.exclusive()} "
        f"Contiguous={spec.contiguous:d} Licenses={line.licenses() or NULL} "
        f"LicensesAlloc={(job.placement and line.licenses()) or NULL} Network=(null)"
    )
    yield f"Command={line.command() or NULL}"
    yield f"SubmitLine={line.submit_line() or NULL}"
    yield f"WorkDir={details.work_dir}"
    comments = {"SystemComment": line.snapshot.jobs.system_comment(job), "Comment": spec.comment}
    yield from (f"{key}={value}" for key, value in comments.items() if value)
    if spec.type == "batch":
        stdin, stdout, stderr = line.paths()
        yield from (f"StdErr={stderr}", f"StdIn={stdin}", f"StdOut={stdout}")
    if spec.mail_types:
        yield f"MailUser={spec.mail_user or job.user} MailType={','.join(spec.mail_types)}"
    optional = {
        "Switches": spec.switches and f"{spec.switches}@{format_time(spec.switch_wait or 0)}",
        "CpusPerTres": per_gpu(shape.cpus_per_gpu),
        "MemPerTres": per_gpu(shape.memory_per_gpu),
        "TresBind": line.tres_bind(),
        **{
            f"TresPer{per.title()}": line.tres_per(per) for per in ("job", "node", "socket", "task")
        },
        "TotalCPUs": spec.cpus,
        "NodeSpeed": spec.min_speed,
        "NodeOS": spec.min_os,
        "NodeVmem": spec.min_virtual_memory and format_size(spec.min_virtual_memory),
        "NodeLabels": ",".join(spec.labels),
        "Affinity": spec.affinity,
        "AntiAffinity": spec.anti_affinity,
        "DataSets": ",".join(spec.data_sets),
    }
    yield from (f"{key}={value}" for key, value in optional.items() if value)
    yield from (f"Extra.{name}={value}" for name, value in spec.extra.items())


def gres_by_node(line: JobLine) -> list[str]:
    placement = line.job.placement
    if not placement or not placement.gres:
        return []
    nodes, numbers = line.snapshot.cluster.nodes, line.snapshot.nodes.gpu_numbers
    held = {name: [gpus] for name, gpus in line.snapshot.nodes.gpus_held_by(line.job).items()}
    return [
        with_devices(gres, nodes[at], numbers(nodes[at].name), held.get(nodes[at].name, []))
        for at, gres in zip(placement.nodes, placement.gres, strict=True)
    ]


def _by_node(line: JobLine) -> Iterator[str]:
    """Neighbours on which the job has the same share one line."""
    if not (placement := line.job.placement):
        return
    gres, cpus = gres_by_node(line), line.snapshot.nodes.cpus_held_by(line.job)
    total = sum(map(Counter, placement.gres), Counter[str]())
    yield f"JOB_GRES={','.join(f'{name}:{count}' for name, count in total.items()) or NULL}"

    def share(node: tuple[int, str]) -> str:
        at, name = node
        ids = format_ranges(cpus.get(name) or range(placement.cpus[at]))
        memory = placement.memory[at] if placement.memory else 0
        return f"CPU_IDs={ids} Mem={memory} GRES={gres[at] if gres else ''}"

    for text, nodes in groupby(enumerate(line.node_names()), share):
        yield f"  Nodes={compress_hostlist([name for _, name in nodes])} {text}"
