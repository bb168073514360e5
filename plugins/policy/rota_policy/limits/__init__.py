"""limits: AccountingStorageEnforce, and the limits of associations and QOS."""

from collections.abc import Iterable
from types import SimpleNamespace

from rota.api import Settings, Site, hookimpl
from rota_policy.limits.advice import limit_warnings
from rota_policy.limits.policy import Enforcer
from rota_policy.limits.settings import Enforcement, PartitionQos


@hookimpl
def rota_policy(site: Site) -> object | None:
    hooks = Enforcer(site).hooks_with_work()
    return SimpleNamespace(**{hook.__name__: hook for hook in hooks}) if hooks else None


@hookimpl
def rota_config_models() -> Iterable[type[Settings]]:
    return Enforcement, PartitionQos


@hookimpl
def rota_config_warnings(site: Site) -> Iterable[str]:
    return limit_warnings(site)
