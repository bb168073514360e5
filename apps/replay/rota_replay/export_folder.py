"""The folder that `rota export` writes, which stands for a history and all of its options."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from rota.errors import InputError
from rota_slurm.text import read_text

MANIFEST = "export.json"
FILES = {
    "history": "history.txt.gz",
    "conf": "slurm.conf",
    "accounts": "accounts.txt",
    "qos": "qos.txt",
    "usage": "usage.txt",
    "events": "events.txt",
    "reservations": "reservations.txt",
}
"""By the option that each stands for. Any but the history may be missing."""


class Export(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    cluster: str
    slurm: str
    timezone: str
    since: int
    until: int
    was_busy: bool
    """Some of its jobs were submitted before `since`, so a replay has to start warm."""
    anonymised: bool = False
    missing: tuple[str, ...] = ()
    """What its maker could not see, in words."""

    def save(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def options(self, folder: Path) -> dict[str, Any]:
        """What the folder stands for beside its history, by the names of the options."""
        files = {key: folder / name for key, name in FILES.items() if (folder / name).exists()}
        given = files | {"timezone": self.timezone, "now": str(self.until)}
        if self.was_busy:
            return given | {"since": str(self.since)}
        return {key: value for key, value in given.items() if key != "usage"}

    def notices(self) -> Iterator[str]:
        yield from (f"The export lacks {gap}." for gap in self.missing)
        if self.was_busy:
            yield "Fair share starts from the usage on the day of the export: Slurm keeps no older."

    @classmethod
    def of(cls, folder: Path) -> Self:
        if not (path := folder / MANIFEST).exists():
            fix = "Name a file in it, or a folder that `rota export` wrote"
            raise InputError(str(folder), f"it is a folder with no {MANIFEST}", fix)
        try:
            return cls.model_validate_json(read_text(path))
        except ValidationError as error:
            first = error.errors()[0]
            if first["loc"] == ("format",):
                raise InputError(str(path), "a later rota wrote it", "Upgrade rota") from None
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise InputError(str(path), cause, "Correct it, or export again") from None


def exported_options(history: object) -> dict[str, Any]:
    """Empty, unless `history` names an export's folder."""
    if not isinstance(history, str | PathLike) or not Path(history, MANIFEST).is_file():
        return {}
    return Export.of(Path(history)).options(Path(history))
