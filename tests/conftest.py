import os
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

# The tests start a thousand interpreters. None should compile rota anew, or start idle threads.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ON_REQUEST = {
    "cluster": "needs real servers and root: run `pytest -m cluster`",
    "slow": "takes long: run `pytest -m slow`",
}


def pytest_configure(config):
    """A compiled module hides its source, so one that is older would be tested in its place."""
    root = Path(__file__).parents[1]
    for library in root.glob(f"plugins/**/*{EXTENSION_SUFFIXES[0]}"):
        pxd = library.with_name(library.name.partition(".")[0] + ".pxd")
        source = pxd.with_suffix(".pyx" if pxd.with_suffix(".pyx").exists() else ".py")
        if max(pxd.stat().st_mtime, source.stat().st_mtime) > library.stat().st_mtime + 1:
            subprocess.run([sys.executable, root / "hatch_build.py"], check=True)
            return


def pytest_collection_modifyitems(config, items):
    """Skip, and so list, the marked tests that `-m` does not ask for."""
    for item in items:
        marker = next(filter(item.get_closest_marker, ON_REQUEST), None)
        if marker and marker not in config.option.markexpr:
            item.add_marker(pytest.mark.skip(reason=ON_REQUEST[marker]))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
