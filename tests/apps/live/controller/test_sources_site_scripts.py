"""A controller that runs as root trusts only the prologs and epilogs that others cannot change."""

from pathlib import Path

import pytest

from rota.errors import InputError
from rota_live.controller import sources
from support.node import program


@pytest.mark.parametrize(("name", "mode"), [("p", 0o1777), ("p/a", 0o777)])
def test_root_refuses_a_pattern_that_others_could_make_match(here, monkeypatch, name, mode):
    monkeypatch.setattr(sources, "serves_everyone", lambda: True)
    Path("p").mkdir()
    program(here / "p/a", "true")
    Path("slurm.conf").write_text(f"Epilog={here}/p/*\n")
    sources.Sources(str(here / "slurm.conf")).load()
    Path(name).chmod(mode)
    with pytest.raises(InputError, match="others can write"):
        sources.Sources(str(here / "slurm.conf")).load()


def test_root_refuses_a_task_prolog_that_others_can_write(here, monkeypatch):
    monkeypatch.setattr(sources, "serves_everyone", lambda: True)
    Path(program(here / "before", "true")).chmod(0o777)
    Path("slurm.conf").write_text("TaskProlog=before\n")
    with pytest.raises(InputError, match="before: others can write"):
        sources.Sources(str(here / "slurm.conf")).load()


def test_root_refuses_a_policys_neighbour_that_others_can_write(here, monkeypatch):
    monkeypatch.setattr(sources, "serves_everyone", lambda: True)
    Path("policy.py").write_text("def later():\n    import helpers\n")
    Path("helpers.py").touch(0o644)
    Path("slurm.conf").write_text("Policies=./policy.py\n")
    sources.Sources(str(here / "slurm.conf")).load()
    Path("helpers.py").chmod(0o666)
    with pytest.raises(InputError, match=r"helpers\.py: others can write"):
        sources.Sources(str(here / "slurm.conf")).load()
