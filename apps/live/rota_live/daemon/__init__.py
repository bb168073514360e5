"""The controller's process: starting and stopping it, and its socket."""
