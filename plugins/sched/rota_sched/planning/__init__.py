"""Backfill with many reservations, for sched/backfill and sched/conservative.

The `future` lasts from pass to pass: for each node a `profile` of what running jobs will leave
free, and for each need the `readiness` of the nodes. A `backfill_pass` walks the queue to its
`depth`, and lays reservations over the future in a `plan`:

- `whole_node_plan` closes nodes in a `calendar`, and finds starts with Slurm's `will_run` test.
- `resource_plan` takes just what a job needs from copies of the profiles.
- `pool_plan` does that by counting CPUs on a `timeline`, where nothing else counts.
"""
