"""One call of a command: who makes it, what they may do, and the way back to them."""
