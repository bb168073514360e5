"""Long columns as compact JSON, which `unpacked` in common.js restores."""

import base64
import json
import zlib

import numpy as np

from rota.api import Floats, Ints

Packed = dict[str, str]
_MOST = 2**31 - 1


def packed(column: Floats | Ints | list[str]) -> Packed:
    """Numbers become 32 bits wide, and the rows of a matrix follow each other."""
    if isinstance(column, list):
        kind, data = "json", json.dumps(column).encode()
    else:
        kind = "float" if column.dtype.kind == "f" else "int"
        words = (
            column.astype("<f4") if kind == "float" else column.clip(-_MOST, _MOST).astype("<i4")
        )
        # All lowest bytes first, and so on, deflate far better.
        data = words.ravel().view(np.uint8).reshape(-1, 4).T.tobytes()
    return {"type": kind, "packed": base64.b64encode(zlib.compress(data, 4)).decode()}
