"""A listing of sacctmgr or sshare, written out again with its names replaced."""

from dataclasses import dataclass

from rota_beside.export.pseudonyms import RealNames
from rota_slurm.table import column_key

_NAMES = {
    **dict.fromkeys(("account", "parname", "parentname", "defacct"), "account"),
    **dict.fromkeys(("qos", "defqos", "preempt"), "qos"),
    "user": "user",
    "partition": "partition",
    "reason": "reason",
}
_NAME_COLUMN = {"qos": "qos", "reservations": "reservation"}


@dataclass
class Listing:
    """A table as `-P` prints it. Only its last column may be free text."""

    kind: str
    header: list[str]
    rows: list[list[str]]

    def column(self, name: str) -> list[str]:
        places = [n for n, title in enumerate(self.header) if column_key(title) == name]
        return [row[place].strip() for row in self.rows for place in places]

    def join(self, other: "Listing") -> None:
        """Add the other's second column, to the rows that have the value of its first."""
        (key, title), values = other.header, {row[0]: row[1] for row in other.rows}
        for row, name in zip(self.rows, self.column(column_key(key)), strict=True):
            row.append(values.get(name, ""))
        self.header.append(title)

    def text(self, names: RealNames) -> str:
        kinds = _NAMES | {"name": _NAME_COLUMN.get(self.kind, "")}
        columns = [kinds.get(column_key(title)) for title in self.header]

        def shown(kind: str | None, cell: str) -> str:
            name = cell.lstrip()  # sshare's indents are its tree
            return cell.removesuffix(name) + names.of_list(kind, name) if kind else cell

        rows = (map(shown, columns, row) for row in self.rows)
        return "".join("|".join(row) + "\n" for row in (self.header, *rows))


def read_listing(kind: str, output: str) -> Listing:
    first, *lines = output.split("\n")
    header, rows = first.split("|"), []
    for line in lines:
        cells = line.split("|", len(header) - 1)
        if len(cells) == len(header):  # else it is the rest of a reason with a line break
            rows.append([*cells[:-1], cells[-1].replace("|", "/")])
    return Listing(kind, header, rows)
