"""What a plugin gives to add a format of history, and what its reader is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from rota_replay.history import History
from rota_slurm.text import split_lines


@dataclass(frozen=True)
class HistoryText:
    """A file, unpacked and decoded, with `\\n` for every line end. It can be read only once."""

    name: str
    head: str
    """Its start: about 256 kB, which may end in the middle of a line."""
    chunks: Iterator[str]
    """All of it in pieces, from the start."""
    timezone: tzinfo
    """That of `--timezone`, or else this machine's."""
    columns: Sequence[str] | None = None
    time_format: str | None = None
    cluster: str | None = None
    with_use: bool = False
    """Whether each job's `accounted` is wanted."""

    def lines(self) -> Iterator[str]:
        """All of it in lines, without their ends."""
        return split_lines(self.chunks, self.name)


@dataclass(frozen=True)
class HistoryFormat:
    recognises: Callable[[str], object]
    """Whether a file's `head` looks like this format."""
    read: Callable[[HistoryText], History]
    """It raises InputError for a file that it cannot use."""
    options: tuple[str, ...] = ()
    """Which of `columns`, `time_format` and `cluster` it honours. The others are refused."""
