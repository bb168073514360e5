"""PyArrow, which reads and writes DataFrames and Parquet, and comes with an extra."""

from typing import Any

from rota.errors import InputError


def pyarrow(needed_for: str) -> Any:
    try:
        import pyarrow.compute
        import pyarrow.parquet
    except ImportError:
        fix = "Install it with: pip install 'rota[frames]'"
        raise InputError(needed_for, "PyArrow is not installed", fix) from None
    return pyarrow
