"""What happened to each job: when it came, whether and for how long it ran, and how it ended."""

import re
from contextlib import suppress
from functools import cache
from math import nan
from sys import intern
from typing import NamedTuple, get_args

import numpy as np

from rota.api import Bools
from rota.notation import quoted
from rota.runtime import UNFINISHED, EndState
from rota_replay.readers.sacct.block import Block, Seconds, rows_of
from rota_replay.readers.sacct.cells import parse_amount, parse_elapsed, parse_whole
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_slurm.states import STATE_OF_CODE
from rota_slurm.zones import zone_name

_UNFINISHED = (*UNFINISHED, "CONFIGURING")
_STATES: dict[str, str] = {
    **{state: state for state in (*get_args(EndState), *_UNFINISHED)},
    # The engine would queue such a job again, and the history has its next attempt already.
    "NODE_FAIL": "FAILED",
    "REQUEUED": "CANCELLED",
    "RESIZING": "COMPLETED",
    "BOOT_FAIL": "FAILED",
    "REVOKED": "CANCELLED",
    "SPECIAL_EXIT": "FAILED",
    "LAUNCH_FAILED": "FAILED",
    "REQUEUE_HOLD": "PENDING",
    "CANCELED": "CANCELLED",
    "": "COMPLETED",
}
_NO_NODES = ("None assigned", "(null)", "None assigned+", "None")
_PLACES = np.array([36000.0, 3600, 0, 600, 60, 0, 10, 1])
_SLACK = 600
"""A time in autumn's repeated hour is its second occurrence if it is early by more seconds."""


class Runs(NamedTuple):
    """The columns of one block."""

    submit: Seconds
    eligible: Seconds
    start: Seconds
    end: Seconds
    runtime: Seconds
    ran: Bools
    unfinished: Bools
    never_eligible: Bools
    outcomes: list[str]
    nodes: list[str]
    priorities: list[int | None]


class RunReader:
    """Reads the blocks of one export, in order."""

    def __init__(self, parser: TimeParser) -> None:
        self._parser = parser
        self._state = cache(_state)
        self._last_submit = 0.0
        self._clock_changes = 0
        self.latest = 0
        """Where the history ends."""

    def read(self, block: Block) -> Runs:
        submit = self._submit_times(block)
        block.drop(np.isnan(submit), "no submit time")
        starts = self._parser.read_column(block, "start")
        ends = self._parser.read_column(block, "end")
        given = _elapsed_times(block, ends.first - starts.first)
        start = starts.not_before(submit)
        due = np.fmax(start, submit) + np.fmax(given, 0)
        end = ends.not_before(due - _SLACK)
        start = starts.not_before(np.fmax(submit, np.where(given > 0, end - given - _SLACK, nan)))
        states = block.convert(self._state, "state", instead="")
        runtime = self._runtimes(block, given, end - start)
        nodes = list(map(intern, map(str.strip, block["nodelist"])))

        ran, held = np.ones(len(block), bool), np.zeros(len(block), bool)
        unfinished = np.zeros(len(block), bool)
        if not set(states).isdisjoint(_UNFINISHED):
            unfinished[:] = [state in _UNFINISHED for state in states]
        no_start = np.isnan(start) & ("start" in block)
        for row in rows_of(runtime == 0):
            ran[row] = not (no_start[row] or _never_ran(states[row], nodes[row]))
        held[~ran] = [why.strip().startswith("JobHeld") for why in block.cells("reason", ~ran)]
        block.drop(~ran & ~unfinished & np.isnan(end), "never started, and no End time")
        for row in rows_of(unfinished | ~ran):
            states[row] = "COMPLETED" if ran[row] else "CANCELLED"
            nodes[row] = nodes[row] if ran[row] else ""

        eligible = self._parser.read_column(block, "eligible").not_before(submit)
        never_eligible = held | (~ran & np.isnan(eligible) & ("eligible" in block))
        until = np.where(np.isnan(end), np.where(np.isnan(start), submit, start) + runtime, end)
        self.latest = int(until.max(initial=self.latest, where=block.kept()))
        times = submit, eligible, start, end, runtime
        return Runs(*times, ran, unfinished, never_eligible, states, nodes, _priorities(block))

    def notices(self) -> list[str]:
        parser, zone, notices = self._parser, zone_name(self._parser.zone), []
        if parser.used_zone and self._clock_changes:
            notices.append(
                f"For {self._clock_changes} jobs, Start and End are an hour off from Elapsed: the "
                f"clocks changed, and not as in {zone}. Give the cluster's --timezone."
            )
        elif parser.used_zone and not zone.endswith("UTC"):
            notices.append(f"Times of day are taken to be in {zone}.")
        if not parser.saw_seconds:
            notices.append("The times have no seconds, so waits may be off by up to a minute.")
        return notices

    def _submit_times(self, block: Block) -> Seconds:
        """In an hour that came twice, the rows are taken to be in order."""
        times, again = self._parser.read_column(block, "submit")
        known = rows_of(~np.isnan(times))
        for row in known if (times < again).any() else known[-1:]:
            if times[row] < self._last_submit - _SLACK:
                times[row] = again[row]
            self._last_submit = times[row]
        return times

    def _runtimes(self, block: Block, given: Seconds, span: Seconds) -> Seconds:
        """Elapsed, which leaves out time spent suspended, or else what other columns come to."""
        self._clock_changes += int((abs(span - given) == 3600).sum())
        runtime = np.where(np.isnan(given), span, given)
        for row in rows_of(runtime < 0):
            block.fail(row, "the job ends before it starts (is --timezone right?)")
        if "cputimeraw" in block and "alloccpus" in block:
            odd = np.isnan(runtime)
            runtime[odd] = block.convert(_per_cpu, "cputimeraw", "alloccpus", instead=0, where=odd)
        return np.fmax(runtime, 0)


def _priorities(block: Block) -> list[int | None]:
    """Only a calibration reads them, so one that cannot be read spoils no row."""
    cells, values = block["priority"], dict[str, int | None]()
    for cell in set(cells):
        with suppress(ValueError):
            values[cell] = parse_whole(cell)
    return list(map(values.get, cells))


def _never_ran(state: str, nodes: str) -> bool:
    """Before Slurm 22.05, a job that was cancelled while pending starts at its end."""
    return state == "PENDING" or nodes in _NO_NODES or (state == "CANCELLED" and not nodes)


def _elapsed_times(block: Block, spans: Seconds) -> Seconds:
    seconds = np.full(len(block), nan)
    if "elapsedraw" in block:
        seconds[:] = block.convert(parse_whole, "elapsedraw", instead=None)
    if "elapsed" in block:
        usual, digits = block.digits("elapsed", b"00:00:00", b"99:59:59")
        seconds[usual] = np.where(np.isnan(seconds[usual]), _PLACES @ digits, seconds[usual])
        odd = np.isnan(seconds)
        span = iter(spans[odd].tolist())
        seconds[odd] = block.convert(
            lambda text: parse_elapsed(text, next(span)), "elapsed", instead=None, where=odd
        )
    return seconds


def _per_cpu(seconds: str, cpus: str) -> int:
    return (parse_whole(seconds) or 0) // (parse_amount(cpus.strip()) or 1)


def _state(text: str) -> str:
    word = re.split(r"[\s,]", text.strip().upper())[0]
    if word.endswith("+"):
        word = next((state for state in _STATES if state.startswith(word[:-1])), word)
    word = STATE_OF_CODE.get(word, word)
    if word not in _STATES:
        raise ValueError(f"{quoted(text)} is not a job state")
    return _STATES[word]
