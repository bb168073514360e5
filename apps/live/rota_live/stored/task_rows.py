"""The journal's rows for an array's waiting tasks, which differ in two numbers.

Each row is whole, so that it can be salvaged alone. But like ones are encoded and decoded once.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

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


def _around_task(text: str) -> tuple[str, str] | None:
    """Of a waiting task's row, the `middle` and the `end`."""
    match = _WAITING_TASK.match(text)
    return match and (match[1], text[match.end() :])


def rows_like(text: str, tasks: dict[int, int]) -> dict[int, TaskRow]:
    """From one waiting task's row, those of others, given their task numbers by id."""
    around = _around_task(text)
    assert around, "the engine saves its fields in another order"
    return {number: TaskRow(around[0], task, around[1]) for number, task in tasks.items()}


def decoded(rows: Iterable[tuple[int, str]]) -> Iterator[dict[str, Any]]:
    """Jobs as `Engine.save_jobs` gives them."""
    saved: dict[str, Any] = {}
    around = None
    for number, text in rows:
        if around and text.startswith(head := f'{{"id":{number}{around[0]}'):
            task = text[len(head) : -len(around[1])]
            if task.isdecimal() and text.endswith(around[1]):
                saved.setdefault("alike", {})[number] = int(task)
                continue
        if saved:
            yield saved
        saved = loads(text)
        around = None if saved["array_task"] is None else _around_task(text)
    if saved:
        yield saved


def loads(text: str) -> Any:
    try:
        return from_json(text)  # Twice as fast, and like jobs share their words.
    except ValueError:
        return json.loads(text)  # which takes the bytes of a name that is not UTF-8
