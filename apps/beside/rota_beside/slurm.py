"""Running Slurm's commands, with no shell and none of the user's own formats."""

import getpass
import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from rota.errors import InputError, RotaError
from rota_slurm.printing import printable

OLDEST = (22, 5)
_CONFIGLESS = "/run/slurm/conf/slurm.conf"
_SHAPES_OUTPUT = re.compile(r"(SACCT|SCONTROL|SQUEUE|SPRIO|SSHARE)_|SLURM_(CLUSTERS|JSON|YAML)$")
_PLAIN = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
"""Unix time has no repeated hour in autumn, and an array's list of tasks is not cut short."""


class SlurmError(RotaError):
    """A command failed, or did not answer."""


class Slurm:
    """Whichever is first on PATH. Times given to it are in UTC, and it answers in Unix time."""

    def __init__(self, timeout: float = 600) -> None:
        self._timeout = timeout
        own = {key: value for key, value in os.environ.items() if not _SHAPES_OUTPUT.match(key)}
        self._environment = own | _PLAIN

    def run(self, *command: str) -> str:
        status, output, complaint = self._call(command, "")
        # sacct and sacctmgr may fail to reach slurmdbd, say so, and still exit with 0.
        if status or (not output.strip() and "error:" in complaint):
            said = (complaint.strip() or output.strip()).partition("\n")[0]
            raise SlurmError(f"{command[0]} failed: {printable(said, 300) or status}")
        return output

    def tell(self, program: str, script: str) -> list[str]:
        """Give it lines on its input, and return its complaints."""
        return [printable(line, 300) for line in self._call((program,), script)[2].splitlines()]

    def _call(self, command: tuple[str, ...], script: str) -> tuple[int, str, str]:
        try:
            done = subprocess.run(
                command,
                env=self._environment,
                input=script.encode(),
                capture_output=True,
                timeout=self._timeout,
            )
        except FileNotFoundError:
            fix = "Run this on a login node of the Slurm cluster"
            raise InputError("", f"{command[0]} is not on PATH", fix) from None
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{command[0]} gave no answer in {self._timeout:g} s") from None
        output, complaint = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        return done.returncode, output, complaint

    def conf_path(self) -> Path | None:
        """A login node of a configless site does not have it where the controller does."""
        places = os.environ.get("SLURM_CONF"), self.config.get("SLURM_CONF"), _CONFIGLESS
        return next((Path(place) for place in places if place and os.path.exists(place)), None)

    def is_operator(self) -> bool:
        user = getpass.getuser()
        if os.geteuid() == 0 or self.config.get("SlurmUser", "").partition("(")[0] == user:
            return True
        if not self.keeps_accounts:
            return False
        level = self.run("sacctmgr", "-nP", "show", "user", f"name={user}", "format=AdminLevel")
        return level.strip() in ("Operator", "Administrator")

    @property
    def keeps_accounts(self) -> bool:
        return not self.config.get("AccountingStorageType", "none").endswith("none")

    @cached_property
    def config(self) -> dict[str, str]:
        """The running controller's settings. A release that is too old is refused."""
        config = settings_in(self.run("scontrol", "show", "config"))
        version = config.get("SLURM_VERSION", "")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
            cause = f"this is Slurm {printable(version) or 'of no known release'}"
            raise InputError("", cause, "rota works beside 22.05 and later")
        return config


def settings_in(listing: str) -> dict[str, str]:
    """Of `scontrol show config` or `sacctmgr show configuration`, without what is not set."""
    pairs = re.findall(r"(?m)^(\w+) *= (.*)$", listing)
    return {key: value.strip() for key, value in pairs[::-1] if value.strip() not in ("", "(null)")}


def for_slurm(moment: int) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()[:19]


def delimiter() -> str:
    """One that no job's name can hold. squeue would take a leading digit for a width."""
    return f"x{secrets.token_hex(8)}"


def rows_in(listing: str, mark: str, columns: Sequence[str]) -> Iterator[dict[str, str]]:
    """The last column is never free text, so that a row's end can be told from a line break."""
    cells, width = listing.split(mark), len(columns) - 1
    if (len(cells) - 1) % width:
        raise SlurmError("Slurm's answer is cut short")
    first = cells[0]
    for place in range(1, len(cells), width):
        *middle, joined = cells[place : place + width]
        last, _, following = joined.partition("\n")
        yield dict(zip(columns, (first, *middle, last.strip()), strict=True))
        first = following
