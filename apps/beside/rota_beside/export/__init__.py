"""`rota export`: all that a replay needs of a real site, in one folder.

`jobs` asks sacct, `listings` asks sacctmgr and sshare, and `conf` reads slurm.conf. Each leaves out
what may be secret, and passes names through `pseudonyms`. `folder` puts them together.
"""
