"""What runs on a node.

    agent ─┬─ keeper of a job ─┬─ batch script
           └─ ...              └─ shepherd of a step on one node ── tasks

The agent only routes. Each job gets a keeper process, which outlives the agent and the controller,
holds the job to its limits and writes its end to the spool. Keepers and jobs are forks of the
agent, so nothing here but `plugin` imports more than the standard library and the message types.
"""
