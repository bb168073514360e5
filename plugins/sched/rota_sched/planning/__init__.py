"""Backfill with many reservations, for sched/backfill and sched/conservative.

The `future` lasts from pass to pass: the `occupancy` of each node, and for each of the shapes'
`needs` the `readiness` of the `nodes`. A `backfill_pass` walks the queue to its `depth`, and lays
reservations over the future in a `plan`:

- `whole_node_plan` closes nodes in a `calendar`, and finds starts with Slurm's `will_run` test.
- `resource_plan` takes just what a job needs from a `profile` of each node.
- `pool_plan` does that by counting CPUs on a `timeline`, where nothing else counts.
"""
