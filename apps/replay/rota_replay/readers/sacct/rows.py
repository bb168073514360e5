"""Which rows of an export are jobs, and how many of them may be unreadable."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from rota.errors import InputError
from rota.notation import quoted, split_list
from rota_replay.export import EXPORT_COMMAND
from rota_replay.history import History
from rota_replay.readers.sacct.block import UNREADABLE, Block
from rota_replay.readers.sacct.columns import BLANK_IN_STEPS, Export, usable_positions
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_replay.readers.sacct.use import UseReader

_DOTTED_JOB = re.compile(r"\d+_\[.*|\d+_?\d*\.\.\.|\d\.\d+[Ee]\+\d+|\d{1,3}(\.[0-9]{3})+")
"""An id that was cut short with dots, or that a spreadsheet has taken for a number."""


class JobRows:
    """Leaves out steps and other clusters' jobs, and counts the rows that are dropped."""

    def __init__(
        self,
        export: Export,
        name: str,
        parser: TimeParser,
        cluster: str | None,
        use: UseReader | None,
    ) -> None:
        self._use = use
        self._export, self._name, self._parser = export, name, parser
        self._chosen = split_list(cluster or "")
        self._positions = usable_positions(export.positions, name)
        self._clusters: Counter[str] = Counter()
        self._count = 0
        self._dropped: Counter[str] = Counter()
        self._first_fault: tuple[int, str] | None = None
        self._last_id: str | None = None

    def __iter__(self) -> Iterator[Block]:
        """Each block is to be read before the next is asked for."""
        for block in self._with_dates_decided(self._blocks()):
            yield block
            self._count += len(block)
            self._dropped.update(block.dropped.values())
            self._note([(int(block.places[row]), fault) for row, fault in block.faults.items()])
        self._check_faults(self._count)

    def report(self, history: History) -> None:
        history.dropped += self._dropped
        if self._first_fault:
            place, fault = self._first_fault
            history.notices.append(f"The first unreadable row is {self._place(place)}: {fault}.")
        names = sorted(self._clusters.keys() - {""})
        choices = f"Choose one with --cluster: {', '.join(map(quoted, names[:10]))}"
        if not self._chosen and len(names) > 1:
            history.mixed_clusters = tuple(names)
            mixed = f"Jobs of {len(names)} clusters are replayed as if of one"
            history.notices.append(f"{mixed}. {choices}.")
        elif lacking := [name for name in self._chosen if name not in names]:
            cause = f"it holds no job of cluster {quoted(lacking[0])}"
            raise InputError(self._name, cause, choices if names else "Leave --cluster out")
        elif self._chosen:
            others = sum(n for name, n in self._clusters.items() if name not in self._chosen)
            history.adjusted += Counter({"are of other clusters, and are left out": others})

    def _note(self, faults: list[tuple[int, str]]) -> None:
        if faults:
            self._first_fault = min(*faults, self._first_fault or faults[0])
            self._check_faults(max(self._count, 100_000), "at least ")

    def _check_faults(self, rows: int, so_far: str = "") -> None:
        """A few unreadable rows are dropped and counted. More suggest that the file is misread."""
        faults = self._dropped[UNREADABLE]
        if self._first_fault and faults > max(rows // 100, min(rows // 5, 5)):
            place, fault = self._first_fault
            others = f" ({so_far}{faults - 1} more rows are unreadable)" if faults > 1 else ""
            fix = f"Mend or remove the row, or export the history again with: {EXPORT_COMMAND}"
            raise InputError(self._place(place), fault + others, fix)

    def _place(self, number: int) -> str:
        return self._export.place.format(name=self._name, number=number)

    def _blocks(self) -> Iterator[Block]:
        for batch in self._export.batches:
            self._count += len(batch.faults)
            self._dropped.update(UNREADABLE for _ in batch.faults)
            if batch.rows:
                block = self._jobs(whole := Block(batch.places, batch.rows, self._positions))
                if self._use:
                    self._use.measure(whole, set(block.places.tolist()))
                if len(block := self._of_cluster(block)):
                    yield block
            self._note(batch.faults)

    def _jobs(self, block: Block) -> Block:
        """Steps have a dot in their id and, unlike jobs, no user, partition or limit."""
        owner = next((key for key in BLANK_IN_STEPS if key in block), "")
        labels, owners = block["jobid"], block[owner]
        if "." not in "".join(labels) and all(map(str.strip, owners)):
            self._last_id = labels[-1].strip()
            return block
        jobs = []
        for row, label in enumerate(map(str.strip, labels)):
            ownerless = not owners[row].strip()
            if "." in label:
                if ownerless and "_[" not in label:
                    continue
                # A spreadsheet makes 7.0 of job 7, and 7 of its step 7.0.
                stem, _, step = label.partition(".")
                if stem == self._last_id or not (step == "0" or _DOTTED_JOB.fullmatch(label)):
                    continue
            elif owner and ownerless and (label in ("", self._last_id) or label.endswith("+")):
                continue
            self._last_id = label
            jobs.append(row)
        return block.only(jobs)

    def _of_cluster(self, block: Block) -> Block:
        if "cluster" not in block:
            return block
        names = list(map(str.strip, block["cluster"]))
        self._clusters.update(names)
        if not self._chosen:
            return block
        return block.only([n for n, name in enumerate(names) if name in self._chosen])

    def _with_dates_decided(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Look ahead until a date shows whether the day or the month comes first."""
        ahead = []
        for block in blocks:
            ahead.append(block)
            for times in zip(block["submit"], block["start"], block["end"], strict=True):
                open_dates = list(map(self._parser.is_ambiguous, times))
                if self._parser.day_first is not None or not any(open_dates):
                    return chain(ahead, blocks)
        if ahead:
            date = quoted(ahead[0]["submit"][0].strip())
            raise InputError(
                self._place(ahead[0].places[0]),
                f"in {date}, the day or the month may come first",
                "Say which, as with --time-format '%d/%m/%Y %H:%M:%S'",
            )
        return blocks
