"""What would have happened under another configuration: compare, sweep and tune."""
