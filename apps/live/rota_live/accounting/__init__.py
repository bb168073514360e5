"""What sacct, sacctmgr, sshare and sreport have in common."""
