"""Ways to reach the nodes that run jobs."""
