"""What nodes enforce, as `rota status` and `rota check` print it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rota_slurm.printing import printable


def lines(groups: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Each group has its `nodes`, and `findings` with `what`, `how` and `needs`."""
    for group in groups:
        yield f"Enforced on {printable(group['nodes'], 200)}"
        for finding in group["findings"]:
            yield printable(f"  {finding['what']:9} {finding['how']}")
            if finding["needs"]:
                yield printable(f"  {'':9} more takes {finding['needs']}")
