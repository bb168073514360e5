"""The values of a submission's options as they are collected, and where each came from."""

from dataclasses import dataclass, field
from typing import Any

from rota_slurm.getopt import OptionError
from rota_slurm.sbatch import values
from rota_slurm.sbatch.options import Option


@dataclass(slots=True)
class Draft:
    """Values by field. Options are added from the weakest source to the strongest."""

    fields: dict[str, Any] = field(default_factory=dict)
    inherited: set[str] = field(default_factory=set)
    """The fields whose values come from the environment."""
    ignored: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, option: Option, text: str | None, *, inherited: bool = False) -> None:
        if option.support == "refused":
            raise OptionError(f"--{option.name} is not supported", option.help)
        try:
            value = option.read(text or "")
        except values.NotANumber:
            raise OptionError(f'Invalid numeric value "{text}" for --{option.name}.') from None
        except ValueError as error:
            raise invalid(option.name, error) from None
        if option.support == "ignored":
            self.ignored[f"--{option.name}"] = option.help
            return
        if option.field == "extra":
            value = self.fields.get("extra", {}) | {option.name: value}
        elif option.field == "exclusive":
            self.fields["exclusive_step"] = value is True
            value = value == "allocation" or value
        self.fields[option.field] = value
        if inherited:
            self.inherited.add(option.field)
        else:
            self.inherited.discard(option.field)
        if option.field == "oversubscribe":
            self.fields.pop("exclusive", None)
        elif option.field == "exclusive":
            self.fields["oversubscribe"] = value is False

    def typed(self, name: str) -> bool:
        return name in self.fields and name not in self.inherited

    def drop_inherited(self, *rivals: str) -> list[str]:
        """Those of the rivals that are set, once inherited ones have yielded to typed ones."""
        present = [name for name in rivals if name in self.fields]
        typed = [name for name in present if name not in self.inherited]
        if typed:
            for name in self.inherited.intersection(present):
                del self.fields[name]
        return typed or present


def invalid(option: str, error: ValueError) -> OptionError:
    return OptionError(f"Invalid --{option} specification", str(error), status=255)
