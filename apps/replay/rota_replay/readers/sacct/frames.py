"""DataFrames and Parquet files, as rows of the text that sacct would have written."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from math import isfinite, isnan
from typing import Any

from rota.errors import InputError
from rota.notation import format_time, nearest, quoted, split_list
from rota_replay.arrow import pyarrow
from rota_replay.readers.sacct.columns import KNOWN, Batch, Export, positions_of, usable_positions
from rota_replay.readers.sacct.timestamps import find_zone
from rota_slurm.table import BATCH_ROWS, CELL_BREAK, column_key

Columns = str | Sequence[str] | Mapping[str, str] | None
_KEYS = frozenset(map(column_key, KNOWN))
_SECONDS = ("elapsedraw", "cputimeraw")
_MINUTES = ("timelimit", "timelimitraw")
_EXAMPLE = "columns={'Submit': 'submitted'}, or --columns Submit=submitted,Elapsed=run_time"


def is_parquet(path: str | os.PathLike[str]) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # a pipe can be read only once
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def frame_export(source: Any, name: str, columns: Columns) -> tuple[Export, tzinfo | None]:
    """With the zone of its times, if they have one."""
    pa = pyarrow(name)
    try:
        table = _table(source, name, columns)
    except (pa.ArrowException, OSError) as error:
        raise InputError(name, f"it cannot be read ({error})", "Write it again") from None
    zones = (getattr(field.type, "tz", None) for field in table.schema)
    export = Export(positions_of(table.column_names), _batches(table), "{name}, row {number}")
    return export, _zone(zone) if (zone := next(filter(None, zones), None)) else None


def _zone(name: str) -> tzinfo | None:
    """Arrow has a name, or an offset such as `+09:00`."""
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else find_zone(name)


def _table(source: Any, name: str, columns: Columns) -> Any:
    """Only the columns that are needed, under their keys: no other can be in the way."""
    pa = pyarrow(name)
    if isinstance(source, str | os.PathLike):
        file = pa.parquet.ParquetFile(source)
        chosen = _chosen(file.schema_arrow.names, name, columns)
        source = file.read(list(set(chosen.values())))
    elif hasattr(source, "reset_index"):  # pandas
        if any(source.index.names) and set(source.index.names).isdisjoint(source.columns):
            source = source.reset_index()
        source = source.loc[:, ~source.columns.duplicated()].rename(columns=str)
        chosen = _chosen(list(source.columns), name, columns)
        source = {own: _array(source[own], pa) for own in chosen.values()}
    elif hasattr(source, "__arrow_c_stream__"):
        source = pa.table(source)
        chosen = _chosen(source.column_names, name, columns)
    else:
        cause = f"a {type(source).__name__} is neither a path nor a DataFrame"
        raise InputError("history", cause, "Give a file, or a DataFrame of pandas or polars")
    return pa.table({key: source[own] for key, own in chosen.items()})


def _array(series: Any, pa: Any) -> Any:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # of mixed types, as ids are where some are tasks'
        return pa.array(series.astype("string"), from_pandas=True)


def _chosen(present: Sequence[str], name: str, columns: Columns) -> dict[str, str]:
    """The frame's own column for each of sacct's. A pair may be written either way round."""
    mapped = {}
    for pair in _pairs(columns, name):
        ways = [(a, b) for a, b in (pair, pair[::-1]) if column_key(a) in _KEYS]
        if not ways:
            meant = nearest(pair[0], KNOWN, 0.5) or nearest(pair[1], KNOWN, 0.5) or "Submit"
            cause = f"neither {quoted(pair[0])} nor {quoted(pair[1])} is a column of sacct's"
            raise InputError(name, cause, f"Name one such as {meant}")
        sacct, own = next((way for way in ways if way[1] in present), ways[0])
        if own not in present:
            raise InputError(name, f"it has no column {quoted(own)}", _has(present))
        mapped[column_key(sacct)] = own
    others = (own for own in reversed(present) if own not in mapped.values())
    chosen = {column_key(own): own for own in others if column_key(own) in _KEYS} | mapped
    try:
        usable_positions(dict.fromkeys(chosen, 0), name)
    except InputError as error:
        fix = f"{_has(present)}. Say which is which, as in {_EXAMPLE}"
        raise InputError(name, error.cause, fix) from None
    return chosen


def _has(present: Sequence[str]) -> str:
    return f"It has {', '.join(map(quoted, present[:40])) or 'none'}"


def _pairs(columns: Columns, name: str) -> list[tuple[str, str]]:
    if isinstance(columns, Mapping):
        return [(str(one), str(other)) for one, other in columns.items()]
    words = split_list(columns) if isinstance(columns, str) else columns or ()
    if not all("=" in word for word in words):
        raise InputError(name, "its columns have names already", f"Map them, as in {_EXAMPLE}")
    return [(one.strip(), other.strip()) for one, other in (w.split("=", 1) for w in words)]


def _batches(table: Any) -> Iterator[Batch]:
    for first in range(0, len(table), BATCH_ROWS):
        part = table.slice(first, BATCH_ROWS)
        cells = zip(*(_texts(part[key], key) for key in part.column_names), strict=True)
        yield Batch(list(range(first, first + len(part))), list(map(CELL_BREAK.join, cells)))


def _texts(column: Any, key: str) -> list[str]:
    pa, kind = pyarrow(key), column.type
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("s", kind.tz), safe=False)
        seconds = column.cast(pa.int64())
        shown = seconds if kind.tz else pa.compute.strftime(column, "%Y-%m-%dT%H:%M:%S")
        column = pa.compute.if_else(pa.compute.greater(seconds, 0), shown, None)
    elif pa.types.is_duration(kind):
        column = column.cast(pa.duration("s"), safe=False).cast(pa.int64())
    elif pa.types.is_decimal(kind):  # as from a database
        column = column.cast(pa.float64())
    if key in _MINUTES and pa.types.is_floating(column.type):
        column = pa.compute.ceil(column)  # as Slurm rounds a limit
    if key in _SECONDS or key == "elapsed" or pa.types.is_duration(kind):
        return [_span(value, key in _SECONDS) for value in column.to_pylist()]
    return list(map(_text, column.to_pylist()))


def _span(value: object, raw: bool) -> str:
    if not (isinstance(value, int | float) and isfinite(value) and value >= 0):
        return _text(value)
    return str(round(value)) if raw else format_time(round(value))


def _text(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.replace(CELL_BREAK, "")
    if isinstance(value, float):  # as whole numbers become in a column with gaps
        return "" if isnan(value) else f"{value:.0f}" if value.is_integer() else str(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, tuple):  # of a map, such as of TRES
        return "" if value[1] is None else "=".join(map(_text, value))
    if isinstance(value, list):
        return ",".join(filter(None, map(_text, value)))
    return "" if value is None else str(value)
