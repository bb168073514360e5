"""The controller's side of running jobs: orders to nodes, their reports, and steps."""

from rota_live.running.runner import News, Runner

__all__ = ["News", "Runner"]
