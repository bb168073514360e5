"""accounting_storage/none: keep nothing. sacct then shows only the jobs in the queue."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from rota.api import Accounts, JobQuery, JobRecord, Site, StepRecord, StorageType, hookimpl


class NoStorage:
    def location(self, home: Path) -> str:
        return ""

    def open(self, location: str) -> "NoStorage":
        return self

    def write(self, jobs: Sequence[JobRecord], steps: Sequence[StepRecord] = ()) -> None:
        pass

    def jobs(self, query: JobQuery) -> list[JobRecord]:
        return []

    def steps(self, jobs: Collection[str]) -> list[StepRecord]:
        return []

    def last_number(self) -> int:
        return 0

    def save_accounts(self, accounts: Accounts) -> None:
        pass

    def load_accounts(self) -> None:
        return None

    def save_usage(self, usage: Any) -> None:
        pass

    def load_usage(self) -> None:
        return None

    def close(self) -> None:
        pass


@hookimpl
def rota_accounting_storage_types() -> dict[str, Callable[[Site], StorageType]]:
    return {"accounting_storage/none": lambda site: NoStorage()}
