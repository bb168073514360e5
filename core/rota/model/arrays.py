"""Arrays as plugins see them and give them."""

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def as_floats(name: str, values: object, size: int) -> Floats:
    """A plugin's column, or a ValueError that says why it is not one."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None or array.ndim != 1:
        got = type(values).__name__
        raise ValueError(f"{name} must be an array with a number for each row, not {got}")
    if len(array) != size:
        raise ValueError(f"{name} has {len(array)} values for {size} rows")
    return array
