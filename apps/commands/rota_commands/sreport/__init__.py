"""sreport: usage over a period, added up from the jobs' records."""

from contextlib import aclosing
from functools import partial

from rota_commands.common.table import STYLE_OPTIONS, choose, print_table
from rota_commands.common.usage import Usage
from rota_commands.common.words import keyword, refusal, run_lines
from rota_commands.sreport.reports import REPORTS
from rota_commands.sreport.request import ReportQuery
from rota_live.view import Call, ControllerView
from rota_slurm.getopt import Parsed
from rota_slurm.sbatch.parse import VERSION_LINE

USAGE = Usage(
    {
        "t|time=": "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer",
        "T|tres=": "these resources in place of CPUs, or ALL",
        **STYLE_OPTIONS,
        "Q|quiet": "print no notices",
        "h|help": "show this help",
        "a|all_clusters": "",
    },
    {"SREPORT_TRES": "tres", "SREPORT_CLUSTER": "clusters"},
    operands="""REPORT [start=TIME] [end=TIME] [users=A,B] [accounts=A,B] [format=A,B]
  cluster Utilization
  cluster AccountUtilizationByUser [tree] | UserUtilizationByAccount
  cluster WCKeyUtilizationByUser | UserUtilizationByWCKey
  user    TopUsage [topcount=N] [group]
  job     SizesByAccount | SizesByAccountAndWCKey | SizesByWCKey
          [grouping=N,M] [printjobcount] [flatview] [acctasparent]""",
)
_RULE = "-" * 80


async def run(call: Call, controller: ControllerView) -> int:
    options = USAGE.read(call, controller)
    return await run_lines(call, options, partial(_report, call, controller, options))


async def _report(
    call: Call, controller: ControllerView, options: Parsed, words: list[str]
) -> None:
    family = keyword(words[0], (*REPORTS, "reservation", "help", "version"))
    if family is None:
        raise refusal(f"invalid keyword: {words[0]}")
    if family in ("help", "version"):
        return call.out(USAGE.help(call.name) if family == "help" else VERSION_LINE)
    if family == "reservation":
        raise refusal("rota has no report of reservations. See: sacctmgr show reservation")
    reports = {name.lower(): report for name, report in REPORTS[family].items()}
    asked = "".join(words[1:2])
    if not (name := keyword(asked, reports)):
        valid = ", ".join(f'"{title}"' for title in REPORTS[family])
        raise refusal(f"Not valid report {asked}\nValid {family} reports are, {valid}")
    request = ReportQuery(call, controller, options, words[2:])
    report = reports[name](request)
    async with aclosing(controller.accounting.usage_records(request.query)) as pages:
        async for page in pages:
            for job in filter(request.wants, page):
                if job.id or (job.user and family != "job") or report.is_of_cluster:
                    report.add(job)
    known, default = report.columns()
    fields = choose(known, request.format or default, lambda n: refusal(f" Unknown field '{n}'"))
    if report.notice and "quiet" not in options:
        call.err(f"sreport: {report.notice}\n")
    if "noheader" not in options and "json" not in options:
        call.out(f"{_RULE}\n{report.heading()}\n{_RULE}\n")
    await print_table(call, options, "rows", fields + report.extra_columns(), report.rows())
