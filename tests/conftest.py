import os

import pytest

# The tests start a thousand interpreters. None should compile rota anew, or start idle threads.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ON_REQUEST = {
    "cluster": "needs real servers and root: run `pytest -m cluster`",
    "slow": "takes long: run `pytest -m slow`",
}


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
