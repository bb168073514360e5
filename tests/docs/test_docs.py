"""The manual is true: its references are current, its links lead somewhere, its commands run."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from support.references import PAGES

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/**/README.md")]
SLURM_COMMANDS = (
    *("sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sdiag", "sinfo", "sprio"),
    *("squeue", "sreport", "srun", "sshare"),
)
_HEREDOC = re.compile(r"<<-? *['\"]?(\w+)")


def commands_in(text):
    """What follows `$ ` in ```console blocks, with continued lines and here-documents."""
    commands = []
    for block in re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        lines = iter(block.splitlines())
        for line in lines:
            if line.startswith("$ "):
                command = [line[2:]]
                while command[-1].endswith("\\"):
                    command.append(next(lines))
                if heredoc := _HEREDOC.search(command[-1]):
                    command += [*iter(lines.__next__, heredoc[1]), heredoc[1]]
                commands.append("\n".join(command))
    return commands


def name_of(page):
    return str(page.relative_to(ROOT))


def test_commands_are_told_from_output_and_from_other_blocks():
    page = (
        "```sh\n$ no\n```\n```console\n$ a \\\n  b\nshown\n$ cat <<'END'\n$ text\nEND\n$ c\n```\n"
    )
    assert commands_in(page) == ["a \\\n  b", "cat <<'END'\n$ text\nEND", "c"]


@pytest.mark.parametrize("name", PAGES)
def test_a_reference_is_current(name):
    written = (ROOT / "docs" / name).read_text("utf-8")
    assert written == PAGES[name](), "run python tests/regenerate.py"


def test_links_lead_somewhere():
    dead = [
        f"{name_of(page)}: {link}"
        for page in MANUAL
        for link in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text("utf-8"))
        if not (page.parent / link).exists()
    ]
    assert dead == []


def overlay(folder):
    """An environment that sees this one's packages, and keeps what a page installs to itself."""
    venv.create(folder, symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": folder})
    ours = sysconfig.get_path("purelib")
    Path(packages, "outer.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
    for program in ("rota", "pip", "pytest", "mypy"):
        script = Path(sys.executable).with_name(program).read_text().partition("\n")[2]
        (folder / "bin" / program).write_text(f"#!{folder}/bin/python\n{script}")
        (folder / "bin" / program).chmod(0o755)
    # Should a page's cluster fail to start, its commands must not find a real Slurm instead.
    for program in SLURM_COMMANDS:
        (folder / "bin" / program).write_text("#!/bin/sh\necho no rota cluster is up; exit 1\n")
        (folder / "bin" / program).chmod(0o755)
    return folder / "bin"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in MANUAL if commands_in(page.read_text("utf-8"))], ids=name_of
)
def test_the_commands_of_a_page_run(page):
    with tempfile.TemporaryDirectory() as scratch:
        work, home = Path(scratch, "work"), Path(scratch, "rota")
        for folder in "examples", "benchmarks/recordings/runs":
            shutil.copytree(ROOT / folder, work / folder)
        programs = overlay(Path(scratch, "venv"))
        environment = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": scratch,
            "ROTA_HOME": str(home),
        }
        script = "\n".join(["set -ex", *commands_in(page.read_text("utf-8"))])
        options = {"cwd": work, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 900}
        log = Path(scratch, "log")
        try:
            with log.open("w") as out:
                done = subprocess.run(["bash", "-c", script], stdout=out, stderr=out, **options)
        finally:
            if home.exists():
                subprocess.run([programs / "rota", "down"], capture_output=True, **options)
        print(log.read_text())
        assert done.returncode == 0, "the last command above failed"
