"""Reading a page that `--report` wrote, without a browser."""

import base64
import json
import re
import zlib

import numpy as np


def unpacked(value):
    """As the page's own script restores its data."""
    if isinstance(value, list):
        return list(map(unpacked, value))
    if not isinstance(value, dict):
        return value
    if "packed" not in value:
        return {key: unpacked(each) for key, each in value.items()}
    data = zlib.decompress(base64.b64decode(value["packed"]))
    if value["type"] == "json":
        return json.loads(data)
    words = np.frombuffer(data, np.uint8).reshape(4, -1).T.copy()
    return words.view("<f4" if value["type"] == "float" else "<i4").ravel().tolist()


def data_of(file):
    return unpacked(json.loads(re.search('id="data">(.*?)</script>', file.read_text("utf-8"))[1]))


def markup_of(file):
    return file.read_text("utf-8").partition("<body>")[2].partition("<noscript>")[0]


def everything_in(file):
    """With what is deflated."""
    return file.read_text("utf-8") + json.dumps(data_of(file))
