"""What runs on a node: the agent and the job launcher."""
