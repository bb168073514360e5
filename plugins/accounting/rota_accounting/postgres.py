"""accounting_storage/postgres: records on a server, for a large history or for other tools."""

import re
from collections.abc import Callable
from pathlib import Path

from pydantic import field_validator

from rota.api import RotaError, Settings, Site, StorageType, Store, hookimpl

_PASSWORD = re.compile(r"password\s*=|://[^/@:]*:[^/]*@", re.IGNORECASE)


class PostgresSettings(Settings):
    accounting_storage_url: str = "postgresql:///rota"
    """The PostgreSQL database of a live cluster, as a libpq URL with no password in it."""

    @field_validator("accounting_storage_url")
    @classmethod
    def _without_password(cls, url: str) -> str:
        if _PASSWORD.search(url):
            raise ValueError("every user can read the configuration: keep passwords in ~/.pgpass")
        return url


class PostgresStorage:
    def __init__(self, site: Site) -> None:
        self._url = site.settings(PostgresSettings).accounting_storage_url

    def location(self, home: Path) -> str:
        return self._url

    def open(self, location: str) -> Store:
        try:
            from rota_accounting.sql.on_postgres import PostgresStore
        except ImportError as missing:
            raise RotaError(
                f"accounting_storage/postgres needs psycopg ({missing}). "
                "Install it with: pip install 'rota[postgres]'"
            ) from None
        return PostgresStore(location)


@hookimpl
def rota_accounting_storage_types() -> dict[str, Callable[[Site], StorageType]]:
    return {"accounting_storage/postgres": PostgresStorage}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [PostgresSettings]
