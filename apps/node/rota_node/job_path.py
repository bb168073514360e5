"""Keeps this host's sbatch and the rest on a job's PATH. Its home may not be the controller's."""

import contextlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from rota_node.messages import JobOrder, Program

_HOOK = "/spool/login.sh"
_FIX = "case :$PATH: in *:{0}:*) ;; *) PATH={0}:$PATH ;; esac"
_HOOK_TEXT = """\
{{ # Puts rota's commands back after /etc/profile has reset PATH.
if shopt -q login_shell; then {fix}; fi
case $-:${{ROTA_BASH_ENV-}} in *i*:* | *:) ;; *) [ ! -r "$ROTA_BASH_ENV" ] || . "$ROTA_BASH_ENV" 2>&9 9>&- ;; esac
}} 9>&2 2>/dev/null
"""  # noqa: E501


def use_own_home(order: JobOrder, home: str) -> None:
    """The order comes with the controller's home as ROTA_HOME."""
    program: Program | None
    if order["kind"] == "launch":
        variables, program = order["variables"], order["batch"]
    elif order["kind"] == "launch_step":
        variables, program = order["program"]["environment"], order["program"]
    else:
        return
    if controllers := variables.get("ROTA_HOME"):
        variables["ROTA_HOME"] = home
        if program and "PATH" in (environment := program["environment"]):
            environment["PATH"] = _path(environment["PATH"], f"{home}/bin", f"{controllers}/bin")
            interactive = order["kind"] == "launch_step" and order["terminal"] is not None
            environment |= for_login_shells(environment, home, interactive=interactive)


def _path(path: str, own: str, controllers: str) -> str:
    folders = path.split(":")
    if own == controllers and own in folders:  # whatever the user has put before it stands
        return path
    return ":".join([own, *(folder for folder in folders if folder not in (own, controllers))])


def write_login_hook(home: str) -> None:
    text = os.fsencode(_HOOK_TEXT.format(fix=_fix(home)))
    with contextlib.suppress(OSError):  # the disk is full
        draft = Path(f"{home}{_HOOK}.new")
        draft.write_bytes(text)
        draft.replace(home + _HOOK)


def for_login_shells(known: Mapping[str, str], home: str, *, interactive: bool) -> dict[str, str]:
    """After its profile, bash reads BASH_ENV or, if it is interactive, runs PROMPT_COMMAND."""
    variables = {"BASH_ENV": home + _HOOK}
    if (own := known.get("BASH_ENV")) and not own.endswith(_HOOK):
        variables["ROTA_BASH_ENV"] = own
    if interactive and "PROMPT_COMMAND" not in known:
        variables["PROMPT_COMMAND"] = '[ ! -r "${BASH_ENV-}" ] || . "$BASH_ENV"'
    return variables


def script_command(script: str, path: str, home: str | None) -> list[str]:
    """By the script's first line, which works where the spool is mounted noexec."""
    first = script.partition("\n")[0]
    words = (first[2:].strip().split(None, 1) if first.startswith("#!") else []) or ["/bin/sh"]
    if (
        home and words[1:] and re.fullmatch(r"\S*/(da)?sh -[a-z]*l[a-z]*", " ".join(words))
    ):  # it has no BASH_ENV
        return [*words, "-c", f'{_fix(home)}; . "$0"', path]
    return [*words, path]


def _fix(home: str) -> str:
    return _FIX.format(shlex.quote(f"{home}/bin"))
