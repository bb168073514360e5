"""How to export a history from Slurm."""

EXPORTED = (
    *("JobID", "JobIDRaw", "User", "Account", "Partition", "QOS", "Submit", "Eligible", "Start"),
    *("End", "Elapsed", "Timelimit", "State", "ReqCPUS", "ReqNodes", "ReqMem", "ReqTRES"),
    *("AllocTRES", "NodeList", "Reason", "Reservation", "Constraints"),
    *("NTasks", "TotalCPU", "MaxRSS", "TRESUsageInTot", "JobName", "SubmitLine"),
)
EXPORT_COMMAND = (
    f"SLURM_BITSTR_LEN=0 sacct -a -D -P -S now-30days -E now -o {','.join(EXPORTED)} > history.txt"
)
