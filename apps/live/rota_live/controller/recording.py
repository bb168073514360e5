"""Records what a live engine was told and what it decided, and plays that to another engine."""

import dataclasses
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rota.assembly import assemble
from rota.engine import Engine, events
from rota.engine.commands import Step
from rota.errors import InputError, Refused
from rota.model.site import Site
from rota_live.controller.sources import accounts_from_json

FORMAT = 1


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(getattr(events, name))


def decisions(step: Step) -> list[Any]:
    orders = [
        [each.action, each.job.id, each.attempt, [*each.placement.nodes], [*each.placement.cpus]]
        for each in step.commands
    ]
    return orders + [[event.kind, event.job.id, event.job.priority] for event in step.events]


class Recorder:
    """Writes JSON Lines. A recording starts with a new home, and keeps to one configuration."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("w", buffering=1)
        except OSError as error:
            raise InputError(str(path), f"it cannot be written: {error.strerror}") from None
        self._write(format=FORMAT)

    def _write(self, **entry: Any) -> None:
        self._file.write(json.dumps(entry) + "\n")

    def accounts(self, now: int, accounts: Any) -> None:
        self._write(at=now, accounts=accounts)

    def event(self, now: int, event: events.Event) -> None:
        name = type(event).__name__
        self._write(at=now, event=name, fields=_adapter(name).dump_python(event, mode="json"))

    def step(self, now: int, step: Step) -> None:
        self._write(at=now, decided=decisions(step))


def play(path: Path, site: Site) -> Iterator[tuple[list[Any], list[Any]]]:
    """For each step of a recording, what was decided then and what this site decides."""
    _, first, *entries = map(json.loads, path.read_text().splitlines())

    def engine_for(entry: dict[str, Any]) -> Engine:
        accounts = accounts_from_json(entry["accounts"])
        return Engine(assemble(dataclasses.replace(site, accounts=accounts)))

    engine = engine_for(first)
    for entry in entries:
        now = entry["at"]
        if "accounts" in entry:
            state, jobs = engine.save(now), list(map(engine.save_job, engine.jobs.values()))
            engine = engine_for(entry)
            engine.restore(state, jobs, now)
        elif "event" in entry:
            try:
                engine.handle(_adapter(entry["event"]).validate_python(entry["fields"]), now)
            except Refused:
                continue
        else:
            yield entry["decided"], decisions(engine.step(now))
