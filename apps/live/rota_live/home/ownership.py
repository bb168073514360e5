"""Refuses files through which someone else could make the controller run their code."""

import os
import shlex
import stat
from pathlib import Path

from rota.errors import InputError


def require_private(path: Path) -> None:
    """Refuse what another user owns or anyone can write; for root, what others can replace."""
    me = os.geteuid()
    real = path.resolve()
    _check(real, real, me)
    if me == 0:
        for step in {*real.parents, *path.absolute().parents, path.absolute()}:
            _check(step, path, me, may_be_sticky=True)


def _check(step: Path, path: Path, me: int, *, may_be_sticky: bool = False) -> None:
    status = step.lstat()
    what = "it" if step == path else str(step)
    if status.st_uid not in (0, me):
        cause, fix = f"{what} belongs to another user", f"chown {me}"
    elif stat.S_ISLNK(status.st_mode) or (may_be_sticky and status.st_mode & stat.S_ISVTX):
        return
    elif status.st_mode & stat.S_IWOTH or (
        # An ordinary user's group is usually theirs alone, and their umask lets it write.
        status.st_mode & stat.S_IWGRP and me == 0 and status.st_gid != 0
    ):
        cause, fix = f"others can write to {what}", "chmod go-w"
    else:
        return
    raise InputError(
        str(path),
        f"{cause}, who could then run code as the controller",
        f"Move it somewhere safe, or run `{fix} {shlex.quote(str(step))}`",
    )
