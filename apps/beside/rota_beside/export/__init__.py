"""`rota export`: all that a replay needs of a real site, in one folder.

`jobs` asks sacct, `tables` takes the other listings, and `conf` reads slurm.conf. Each leaves out
what may be secret, and passes names through `pseudonyms`. `folder` puts them together.
"""
