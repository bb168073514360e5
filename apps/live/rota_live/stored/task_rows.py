"""The journal's rows for an array's waiting tasks, which differ in two numbers.

Each row is whole, so that it can be salvaged alone. But like ones are encoded and decoded once.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

_WAITING_TASK = re.compile(
    r'\{"id":\d+(,"sequence":\d+,"submit":\d+,"state":"PENDING",[^{]*?"array_task":)(\d+)'
)


class TaskRow(NamedTuple):
    """A row's text, less its id."""

    middle: str
    task: int
    end: str

    def text(self, number: int) -> str:
        return f'{{"id":{number}{self.middle}{self.task}{self.end}'


def rows_like(text: str, tasks: dict[int, int]) -> dict[int, TaskRow]:
    """From one waiting task's row, those of others, given their task numbers by id."""
    match = _WAITING_TASK.match(text)
    assert match, "the engine saves its fields in another order"
    middle, end = match[1], text[match.end() :]
    return {number: TaskRow(middle, task, end) for number, task in tasks.items()}


def decoded(rows: Iterable[tuple[int, str]]) -> Iterator[dict[str, Any]]:
    """Jobs as `Engine.save_jobs` gives them."""
    saved, alike, before = None, dict[int, int](), None
    for number, text in rows:
        match = _WAITING_TASK.match(text)
        rest = match and (match[1], text[match.end() :])
        if match and rest == before:
            alike[number] = int(match[2])
            continue
        if saved is not None:
            yield saved | {"alike": alike} if alike else saved
        saved, alike, before = json.loads(text), {}, rest
    if saved is not None:
        yield saved | {"alike": alike} if alike else saved
