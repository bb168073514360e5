"""The account tree as columns: what a fair-share algorithm reads and returns."""

from dataclasses import dataclass

from rota.model.accounts import Accounts
from rota.model.arrays import Floats

__all__ = ["Shares", "Tree"]


class Tree:
    """A row for each association, in the order of `Accounts.associations`, with its usage."""

    def __init__(self, accounts: Accounts) -> None:
        self.accounts = accounts

    def with_usage(self, own_usage: Floats) -> "Tree":
        """The same tree with each association's own usage, which is added upward."""
        raise NotImplementedError


@dataclass(slots=True)
class Shares:
    """A fair-share algorithm's result, by row of the tree. Only `factor` is required."""

    factor: Floats
    """What jobs get, from 0 to 1."""
