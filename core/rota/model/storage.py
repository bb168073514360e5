"""Where records, accounts and usage are kept."""

from typing import Protocol

__all__ = ["StorageType"]


class StorageType(Protocol):
    """Writes records in batches, answers queries, and keeps associations and usage."""
