"""How a plugin declares keys of slurm.conf, and the types that their values have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Protocol, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from rota.model.cluster import Cluster
from rota.model.nodeset import NodeSet
from rota.notation import units

Section = Literal["global", "partition", "node", "SchedulerParameters"]


class Settings(BaseModel):
    """Keys of slurm.conf, as a model.

    The field `priority_max_age` is the key `PriorityMaxAge`, in any letter case. `section` says
    where the keys are written: on lines of their own, on PartitionName or NodeName lines, or as
    options inside `SchedulerParameters`, where the field `bf_window` is `bf_window=` and a bare
    option is a true `bool`. `model_fields_set` holds the fields that the site has set.
    A `Literal` matches in any letter case, and a tuple or frozenset is a comma list.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    section: ClassVar[Section] = "global"
    in_replay: ClassVar[bool] = True
    """False if only a live cluster carries these keys out. A replay then says so."""
    not_honoured: ClassVar[Mapping[str, str]] = {}
    """Slurm's keys that change no schedule and that this plugin leaves out, with what real jobs
    get instead, as in `{"MailProg MailDomain": "no mail is sent"}`. A key that the site sets to
    off is not reported, unless it is written here as `Key=*`."""


class Honours:
    """Marks which of a key's values or flags a plugin carries out, for `rota check`.

    With `Annotated[Flags, Honours("FAIR_TREE")]`, any other flag is reported as not honoured
    unless another active plugin honours it. An unmarked field honours every value.
    """

    def __init__(self, *values: str) -> None:
        self.values = frozenset(value.upper() for value in values)


def _from_text(parse: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


# 1 and 2 are how Slurm 1.3 said `associations` and `limits`.
_IMPLIED = {
    **dict.fromkeys(("1", "LIMITS", "QOS", "WCKEYS"), ("ASSOCIATIONS",)),
    **dict.fromkeys(("2", "LIMIT", "SAFE"), ("ASSOCIATIONS", "LIMITS")),
    "ALL": ("ASSOCIATIONS", "LIMITS", "QOS", "SAFE", "WCKEYS"),
}


def _with_implied(flags: frozenset[str]) -> frozenset[str]:
    return flags.union(*(_IMPLIED.get(flag, ()) for flag in flags))


Duration = Annotated[int, _from_text(units.parse_time)]
"""Seconds or UNLIMITED, from any of Slurm's time spellings. A bare number is minutes."""
WholeMinutes = Annotated[int, _from_text(lambda text: units.whole_minutes(units.parse_time(text)))]
"""The same, in seconds, but rounded up to a whole minute."""
Count = Annotated[int, Field(ge=0), _from_text(units.parse_count)]
"""A whole number from 0, or UNLIMITED. It also suits a key that is plain seconds."""
Size = Annotated[int, _from_text(units.parse_size)]
"""MB, from a number with an optional K, M, G or T."""
YesNo = Annotated[bool, _from_text(units.parse_yes_no)]
"""A `bool`, from YES, NO and their other spellings."""
Words = Annotated[tuple[str, ...], _from_text(units.split_list)]
"""A comma list, as written."""
Flags = Annotated[frozenset[str], _from_text(lambda text: units.split_list(text.upper()))]
"""A comma list, in upper case."""
EnforceFlags = Annotated[Flags, AfterValidator(_with_implied)]
"""The flags of `AccountingStorageEnforce` and those that they imply, as `SAFE` does `LIMITS`."""
TresWeights = Annotated[Mapping[str, float], _from_text(units.parse_weights)]
"""`CPU=1,Mem=0.25G,GRES/gpu=2` as `{"cpu": 1, "mem": 0.25 / 1024, "gres/gpu": 2}`."""


class CoreSettings(Settings):
    """The keys that the core itself reads."""

    policies: Words = ()
    """Policies to switch on, in order, by name or as `./file.py`; `-NAME` switches one off."""
    priority_calc_period: Annotated[WholeMinutes, Field(gt=0)] = 300
    """How often priorities and usage are recalculated."""
    first_job_id: Annotated[Count, Field(ge=1, lt=2**32)] = 1
    """The id of the first job."""
    max_array_size: Annotated[Count, Field(le=4_000_001)] = 1001
    """One more than the highest task number of an array."""
    job_requeue: YesNo = True
    """Whether batch jobs may be requeued unless they say otherwise."""
    dependency_parameters: Annotated[Words, Honours("kill_invalid_depend")] = ()
    """`kill_invalid_depend` cancels a job whose dependency can never be met."""
    shortcuts: YesNo = True
    """`NO` makes every pass and attempt that is known to change nothing. For testing rota."""


class RequeueSettings(Settings):
    section = "SchedulerParameters"

    requeue_delay: Annotated[Count, Field(lt=2**32)] | None = None
    """A requeued job waits for more than these seconds. Unset, it waits only in a replay of Slurm's
    accounting."""


@dataclass(frozen=True, slots=True)
class ConfLine:
    """One line of `Key=value` pairs in a file such as topology.conf."""

    place: str
    """The file and the line, for an InputError."""
    pairs: Mapping[str, str]
    """Values by their keys in lower case, in the order written."""


_Match = tuple[NodeSet, tuple[NodeSet, ...], tuple[tuple[NodeSet, int], ...]]
_S = TypeVar("_S", bound=Settings)


class Configuration(Protocol):
    """A slurm.conf that has been read. `of` names a partition or a node, for keys of theirs."""

    @property
    def cluster(self) -> Cluster: ...

    @property
    def default_policies(self) -> Sequence[str]:
        """The policies that are on wherever they are installed, ahead of those in `Policies=`."""

    @property
    def files(self) -> Sequence[Path]:
        """Every file read so far, as absolute paths."""

    @property
    def notices(self) -> Sequence[str]:
        """What was not taken exactly as written, each with its place."""

    def choice(self, key: str) -> str | None:
        """The name that a role's key, such as `SelectType`, chooses. None leaves the role empty."""

    def match(self, features: str) -> _Match:
        """For the engine: `--constraint` as a `Shape`'s three `feature_` fields. Raises Refused."""

    def policy_files(self) -> Mapping[str, Callable[[], object]]:
        """For assembly: what runs each file in `Policies=` afresh, and gives its module."""

    def option_meant_by(self, name: str) -> str | None:
        """The option of sbatch, srun or salloc that a long option's name is, or begins."""

    def written(self, key: str, partition: str | None = None) -> str | None:
        """A key's value as it was written, or None if it was not set."""

    def with_partition(self, name: str, pairs: Mapping[str, str] | None) -> Self:
        """A copy with keys laid over a partition's line. A new name creates; None deletes."""

    def read(self, model: type[_S], of: str | None = None) -> _S:
        """The values of a model's keys. Asking again costs nothing."""

    def place(self, key: str, partition: str | None = None) -> str | None:
        """Where a key was set, for an InputError, or None if it was not."""

    def note(self, text: str) -> None:
        """Add to `notices`, which a replay and `rota check` show, each text once."""

    def beside(self, name: str) -> Path | None:
        """A file beside slurm.conf, which then counts among `files`, or None if there is none."""

    def companion(self, name: str) -> Sequence[ConfLine] | None:
        """The lines of a file beside slurm.conf, or None if there is no such file."""
