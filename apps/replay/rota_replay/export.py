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
EVENTS_COMMAND = "sacctmgr -P show event start=now-30days > events.txt"
RESERVATIONS_COMMAND = (
    "sacctmgr -P show reservation start=now-30days end=now+30days "
    "format=Cluster,Name,NodeName,TRES,Start,End,Flags > reservations.txt"
)
