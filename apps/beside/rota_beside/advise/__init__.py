"""`rota advise`: a policy's order, given to a real Slurm through each job's SiteFactor.

A round reads the `queue`, has `ranking` put it in the policy's order, and has `factors` find the
fewest changes that give Slurm that order. `applying` makes them, after `ledger` has noted them.
"""
