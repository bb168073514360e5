"""Running Slurm's commands, with no shell and none of the user's own formats."""

import os
import re
import subprocess
from functools import cached_property

from rota.errors import InputError, RotaError
from rota_slurm.printing import printable

OLDEST = (22, 5)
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
        try:
            done = subprocess.run(
                command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout,
            )
        except FileNotFoundError:
            fix = "Run this on a login node of the Slurm cluster"
            raise InputError("", f"{command[0]} is not on PATH", fix) from None
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{command[0]} gave no answer in {self._timeout:g} s") from None
        output, complaint = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        # sacct and sacctmgr may fail to reach slurmdbd, say so, and still exit with 0.
        if done.returncode or (not output.strip() and "error:" in complaint):
            said = (complaint.strip() or output.strip()).partition("\n")[0]
            raise SlurmError(f"{command[0]} failed: {printable(said, 300) or done.returncode}")
        return output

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
