"""Writes sbatch and the rest into the home, so that they exist only for those who ask."""

import os
import shlex
import stat
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from rota.runtime import Plugins
from rota_live import thin
from rota_live.daemon.commands import collect
from rota_live.home import Home, serves_everyone

_SYSTEM_PYTHON = Path("/usr/bin/python3")
_LACKING = """sattach sbcast scrontab scrun sh5util smap strigger sview swait
    sgather sjobexitmod sjstat smail"""
"""Unless a plugin offers them, these refuse: a real Slurm's would take our job ids for its own."""
_INSTEAD = {
    "sjobexitmod": ". See sacct -j JOB -o JobID,ExitCode,DerivedExitCode",
    **dict.fromkeys(("sjstat", "smap", "sview"), ". See squeue and sinfo"),
}
_PREPARE = """\
import py_compile, sys
assert sys.version_info >= (3, 11)
for source in sys.argv[1:]:
    py_compile.compile(source, doraise=True)
"""


def install(home: Home, commands: Collection[str] | None = None) -> list[str]:
    """Write these commands, or those of the installed plugins, and return notices."""
    notices: list[str] = []
    if commands is None:
        commands, notices = collect(Plugins().all)
    # The client is copied, as other users may be unable to read rota itself.
    package = home.path / "lib" / "rota_thin"
    for folder in (home.bin, package.parent, package, package / "__pycache__"):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    sources = []
    # Jobs call the commands meanwhile, so `wire.py` is in place before what imports it.
    for source in sorted(Path(thin.__file__).parent.glob("*.py"), reverse=True):
        sources.append(package / source.name)
        _replace(sources[-1], source.read_bytes(), 0o644)

    own = Path(sys.executable).resolve()
    hidden = serves_everyone() and not _open_to_all(own)
    choices = (_SYSTEM_PYTHON, own) if hidden else (own,)
    python = next((each for each in choices if _compiles(each, sources)), own)
    for name in commands:
        _replace(home.bin / name, os.fsencode(_wrapper(python, home, name)), 0o755)
    for name in set(_LACKING.split()).difference(commands):
        _replace(home.bin / name, _refusal(name).encode(), 0o755)
    if serves_everyone() and not (_open_to_all(python) and _open_to_all(home.bin)):
        closed = home.bin if _open_to_all(python) else python
        notices.append(f"other users cannot run the commands, as they cannot reach {closed}")
    return notices


def _wrapper(python: Path, home: Home, name: str) -> str:
    program = (
        "import sys\n"
        f"sys.path.insert(0, {str(home.path / 'lib')!a})\n"
        "import rota_thin\n"
        f"rota_thin.main({name!a}, {str(home.socket)!a})\n"
    )
    if len(str(python)) < 120 and len(str(python).split()) == 1:
        return f"#!{python} -IS\n{program}"
    return f'#!/bin/sh\nexec {shlex.join([str(python), "-ISc", program])} "$@"\n'


def _refusal(name: str) -> str:
    message = f"{name}: error: this cluster runs rota, which lacks {name}{_INSTEAD.get(name, '')}"
    return f"#!/bin/sh\necho {shlex.quote(message)} >&2\nexit 1\n"


def _replace(path: Path, content: bytes, mode: int) -> None:
    """Never leave half a file: jobs go on calling the commands while the controller starts."""
    if path.exists() and path.read_bytes() == content:
        return
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)


def _compiles(python: Path, sources: list[Path]) -> bool:
    try:
        command = [python, "-ISc", _PREPARE, *sources]
        return subprocess.run(command, capture_output=True, umask=0o022).returncode == 0  # type: ignore[arg-type]
    except OSError:
        return False


def _open_to_all(path: Path) -> bool:
    return all(step.stat().st_mode & stat.S_IXOTH for step in (path, *path.parents))
