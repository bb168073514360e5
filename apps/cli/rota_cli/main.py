"""The `rota` command."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from rota.errors import PluginError, RotaError

_OWN_COMMANDS = ("check", "new-plugin", "plugins", "shares")


def _without_plugins(name: str) -> click.Command | None:
    """A command that can be found without loading every plugin. Only its module is imported."""
    match name:
        case "check":
            from rota_cli.check import check as command
        case "new-plugin":
            from rota_cli.new_plugin import new_plugin as command
        case "plugins":
            from rota_cli.plugins import plugins as command
        case "shares":
            from rota_cli.shares import shares as command
        # People call these two from .bashrc and in loops, where loading plugins would be felt.
        case "env":
            from rota_live.cli.cluster import env as command
        case "status":
            from rota_live.cli.cluster import status as command
        case _:
            return None
    return command


@contextmanager
def _loading() -> Iterator[None]:
    """Import faster: with no cycle collection, and no spinning BLAS thread for each core."""
    threads = "OPENBLAS_NUM_THREADS"
    ours, collecting = threads not in os.environ, gc.isenabled()
    os.environ.setdefault(threads, "1")
    gc.disable()
    try:
        yield
    finally:
        if ours:
            # Jobs inherit this environment.
            del os.environ[threads]
        if not gc.get_freeze_count():
            # This makes the modules old at once. The next allocation would otherwise walk them all.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()


class _Commands(click.Group):
    """Imports a command only when it is asked for, and plugins only if it is not known here."""

    _asked_plugins = False

    def _ask_plugins(self) -> None:
        if not self._asked_plugins:
            self._asked_plugins = True
            from rota.runtime import Plugins

            for plugin in Plugins().all:
                with suppress(PluginError):  # one that fails stops no other
                    plugin.call("rota_register_commands", cli=self)

    @_loading()
    def list_commands(self, ctx: click.Context) -> list[str]:
        self._ask_plugins()
        return sorted({*_OWN_COMMANDS, *self.commands})

    @_loading()
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if command := _without_plugins(cmd_name):
            return command
        self._ask_plugins()
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """Turn failures into messages and exit statuses, before click handles them itself."""
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # Or Python would complain as it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except RotaError as error:
            _fail(str(error))
        except OSError as error:
            cause = error.strerror or str(error)
            _fail(f"{error.filename}: {cause}" if error.filename else cause)


def _fail(message: str) -> NoReturn:
    from rota_slurm.printing import printable

    click.echo("rota: error: " + "\n".join(map(printable, message.split("\n"))), err=True)
    sys.exit(1)


@click.group("rota", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rota", message="rota %(version)s")
def cli() -> None:
    """A batch scheduler that replays a cluster's history or runs its jobs."""


def main(args: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # A name that the terminal's encoding lacks must not cost the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli.main(args, prog_name="rota")
    finally:
        # Or Python would search every object for cycles on its way out.
        gc.freeze()
