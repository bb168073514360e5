"""Slurm's reason code for each limit."""

_RESOURCES = {
    "cpu": "Cpu",
    "mem": "Mem",
    "energy": "Energy",
    "node": "Node",
    "billing": "Billing",
    "gres": "GRES",
    "license": "License",
    "bb": "BB",
}

_PATTERNS = {
    "grp_jobs": "{owner}GrpJobsLimit",
    "grp_submit": "{owner}GrpSubmitJobsLimit",
    "grp_wall": "{owner}GrpWallLimit",
    "grp_tres": "{owner}Grp{resource}",
    "grp_tres_mins": "{owner}Grp{resource}Minutes",
    "grp_tres_run_mins": "{owner}Grp{resource}RunMinutes",
    "max_jobs": "AssocMaxJobsLimit",
    "max_submit": "AssocMaxSubmitJobLimit",
    "max_wall": "{owner}MaxWallDurationPerJobLimit",
    "max_tres": "{owner}Max{resource}PerJob",
    "max_tres_per_node": "{owner}Max{resource}PerNode",
    "max_tres_mins": "{owner}Max{resource}MinutesPerJob",
    "min_tres": "QOSMin{resource}",
    "max_jobs_per_user": "QOSMaxJobsPerUserLimit",
    "max_submit_per_user": "QOSMaxSubmitJobPerUserLimit",
    "max_tres_per_user": "QOSMax{resource}PerUser",
    "max_jobs_per_account": "MaxJobsPerAccount",
    "max_submit_per_account": "MaxSubmitJobsPerAccount",
    "max_tres_per_account": "Max{resource}PerAccount",
}

# The limits that Slurm had before it had TRES kept their older codes.
_OLDER = {
    ("grp_tres", "cpu"): "{owner}GrpCpuLimit",
    ("grp_tres", "mem"): "{owner}GrpMemLimit",
    ("grp_tres", "node"): "{owner}GrpNodeLimit",
    ("grp_tres_mins", "cpu"): "{owner}GrpCPUMinutesLimit",
    ("grp_tres_run_mins", "cpu"): "{owner}GrpCPURunMinutesLimit",
    ("max_tres", "cpu"): "{owner}MaxCpuPerJobLimit",
    ("max_tres", "node"): "{owner}MaxNodePerJobLimit",
    ("max_tres_mins", "cpu"): "{owner}MaxCpuMinutesPerJobLimit",
    ("max_tres_per_user", "cpu"): "QOSMaxCpuPerUserLimit",
    ("max_tres_per_user", "node"): "QOSMaxNodePerUserLimit",
    ("min_tres", "cpu"): "QOSMinCpuNotSatisfied",
}


def reason_code(limit: str, tres: str, of_qos: bool) -> str:
    """`limit` is a field of `Limits`, and `tres` is empty for those that count jobs or time."""
    resource = "Memory" if of_qos and tres == "mem" else _RESOURCES.get(tres.partition("/")[0])
    pattern = _OLDER.get((limit, tres), _PATTERNS[limit])
    return pattern.format(owner="QOS" if of_qos else "Assoc", resource=resource or "Unknown")
