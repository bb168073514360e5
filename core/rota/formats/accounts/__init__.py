"""What sacctmgr and sshare export: associations, QOS and usage."""

from rota.formats.accounts.dump import format_dump, parse_dump
from rota.formats.accounts.files import read_accounts
from rota.formats.accounts.settings import NotKept, UnknownSetting, with_setting
from rota.formats.accounts.usage import read_usage

__all__ = [
    "NotKept",
    "UnknownSetting",
    "format_dump",
    "parse_dump",
    "read_accounts",
    "read_usage",
    "with_setting",
]
