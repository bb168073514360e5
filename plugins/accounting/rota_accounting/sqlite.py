"""accounting_storage/sqlite: records in one file, which needs no set-up."""

from collections.abc import Callable
from pathlib import Path

from rota.api import Settings, Site, StorageType, Store, hookimpl


class SqliteSettings(Settings):
    accounting_storage_file: str = "accounting.db"
    """The SQLite file that a live cluster keeps its records in, relative to its home."""


class SqliteStorage:
    def __init__(self, site: Site) -> None:
        self._file = site.settings(SqliteSettings).accounting_storage_file

    def location(self, home: Path) -> str:
        return str(home / self._file)

    def open(self, location: str) -> Store:
        from rota_accounting.sql.on_sqlite import SqliteStore

        return SqliteStore(location)


@hookimpl
def rota_accounting_storage_types() -> dict[str, Callable[[Site], StorageType]]:
    return {"accounting_storage/sqlite": SqliteStorage}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [SqliteSettings]
