"""The keys of slurm.conf that the controller honours."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, field_validator

from rota.api import Count, EnforceFlags, Flags, Honours, Settings, Words, YesNo
from rota_slurm.sbatch import values

_USUAL_LIMITS = "CORE", "MEMLOCK", "NOFILE", "STACK"
"""The others, such as CPU time, are those by which a login node keeps work away."""
_PRIVATE = "ACCOUNTS", "EVENTS", "JOBS", "NODES", "PARTITIONS", "RESERVATIONS", "USAGE", "USERS"
_ADDRESS = re.compile(r"(?:\[([0-9A-Za-z:.%]+)\]:|([0-9A-Za-z_.-]+):)?([0-9]{1,5})")
_NOT_HONOURED = {
    "InteractiveStepOptions SallocDefaultCommand": "salloc's shell runs where salloc was called",
    "ScronParameters": "there is no scrontab",
    "AuthAltTypes": "tokens are not accepted",
    "JobCompType": "finished jobs go to the accounting storage alone",
}


class ControllerSettings(Settings):
    in_replay = False
    not_honoured = _NOT_HONOURED

    min_job_age: Count = 300
    """Seconds for which squeue and scontrol still know a finished job."""
    max_job_count: Count = 100_000
    """How many unfinished jobs there may be, counting each task of an array."""
    message_timeout: Count = 10
    """Seconds that a client has to send its request."""
    plugin_timeout: Annotated[int, Field(ge=1)] = 5
    """Seconds for which a plugin's hook may keep the controller waiting; twice that to load."""
    accounting_storage_enforce: Annotated[EnforceFlags, Honours()] = frozenset()
    """With any flag that implies `associations`, a user without one cannot submit."""
    enroll_users: YesNo = False
    """Even then, a new user's first job gives them one. Only operators join other accounts so."""
    propagate_resource_limits: str = ""
    """The soft limits that jobs get from their submitter. Unset: CORE, MEMLOCK, NOFILE, STACK."""
    propagate_resource_limits_except: str = ""
    """Jobs get all of their submitter's soft limits but these."""

    @field_validator("propagate_resource_limits", "propagate_resource_limits_except")
    @classmethod
    def _are_limits(cls, text: str) -> str:
        values.limits(text)
        return text

    @property
    def propagated(self) -> Sequence[str]:
        named, excepted = self.propagate_resource_limits, self.propagate_resource_limits_except
        if not (named or excepted):
            return _USUAL_LIMITS
        left_out = values.limits(excepted) if excepted else ()
        return [name for name in values.limits(named) if name not in left_out]


class PrivacySettings(Settings):
    in_replay = False

    private_data: Flags = frozenset()
    """What only operators see of others: any of `accounts`, `events`, `jobs`, `nodes`,
    `partitions`, `reservations`, `usage` and `users`."""
    public_queries: Words = ()
    """The queries to plugins that anyone may still ask where PrivateData is set."""
    metrics_parameters: Annotated[Flags, Honours("ignore_private_data")] = frozenset()
    """With `ignore_private_data`, metrics are served even where PrivateData is set."""

    @field_validator("private_data")
    @classmethod
    def _are_kinds(cls, given: frozenset[str]) -> frozenset[str]:
        """As in Slurm, the singular will do. A slip must not leave anything open."""
        kinds = {name: kind for kind in _PRIVATE for name in (kind, kind.removesuffix("S"))}
        if unknown := given.difference(kinds, ("ALL", "NONE", "CLOUD")):
            known = ", ".join(_PRIVATE).lower()
            raise ValueError(f"{min(unknown).lower()} is not one of {known}")
        return frozenset(_PRIVATE if "ALL" in given else filter(None, map(kinds.get, given)))

    @property
    def hides_metrics(self) -> bool:
        return bool(self.private_data) and "IGNORE_PRIVATE_DATA" not in self.metrics_parameters


class RunningSettings(Settings):
    in_replay = False

    requeue_on_silence: YesNo = False
    """Whether a node's jobs are requeued after SlurmdTimeout, though it may still run them."""
    preempt_parameters: Annotated[Flags, Honours("send_user_signal")] = frozenset()
    """With `send_user_signal`, a job that is preempted first gets its `--signal`."""
    slurmctld_parameters: Annotated[Flags, Honours("preempt_send_user_signal")] = frozenset()
    """`preempt_send_user_signal` is the same, as Slurm had it before 23.02."""

    @property
    def send_user_signal(self) -> bool:
        old = "PREEMPT_SEND_USER_SIGNAL" in self.slurmctld_parameters
        return old or "SEND_USER_SIGNAL" in self.preempt_parameters


class SubmissionSettings(Settings):
    section = "SchedulerParameters"
    in_replay = False

    max_script_size: Count = 4 * 2**20
    """The largest batch script, in bytes."""
    enable_user_top: YesNo = False
    """Whether users may reorder their own jobs with `scontrol top`."""


def split_address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError("it must be a port, such as 9341, or ADDRESS:PORT, such as 10.0.0.1:9341")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


class MetricsSettings(Settings):
    in_replay = False

    metrics_listen: str = ""
    """Where Prometheus metrics are served: a port on loopback, or ADDRESS:PORT."""
    metrics_labels: Flags = frozenset()
    """`user`, `account` or both: metrics then say what each holds and uses, to whoever asks."""

    @field_validator("metrics_listen")
    @classmethod
    def _is_address(cls, text: str) -> str:
        if text:
            split_address(text)
        return text

    @field_validator("metrics_labels")
    @classmethod
    def _are_labels(cls, given: frozenset[str]) -> frozenset[str]:
        if unknown := given - {"USER", "ACCOUNT"}:
            raise ValueError(f"{min(unknown).lower()} is neither user nor account")
        return given


MODELS = ControllerSettings, PrivacySettings, RunningSettings, SubmissionSettings, MetricsSettings
