"""`rota hosts`. Every use of `rota` imports this, so each command imports what it needs."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rota.api import InputError, RotaError, compress_hostlist, expand_hostlist
from rota_dispatch.nats import require_extra
from rota_live.cli.cluster import env_hint, home_option, prepare, tell
from rota_live.home import Home
from rota_live.home.pid_lock import PidLock

if TYPE_CHECKING:
    from rota_dispatch.nats.authority import Authority

_SWITCH = "DispatchType=dispatch/nats"


def _authority(home: Home) -> "Authority":
    require_extra()
    from rota_dispatch.nats.authority import Authority

    return Authority(home.path)


def _stop_broker(home: Home) -> bool:
    return PidLock(_authority(home).broker.lock, "the broker").stop()


def _names(hostlists: tuple[str, ...]) -> list[str]:
    names: list[str] = []
    for hostlist in hostlists:
        try:
            names += expand_hostlist(hostlist)
        except ValueError as error:
            raise InputError(hostlist, str(error), "Write names such as n1 or n[1-4]") from None
    for name in names or [""]:
        if not re.fullmatch(r"\w[\w.-]{0,199}", name, re.ASCII):
            fix = "Use letters, digits, dots, hyphens and underscores"
            raise InputError(repr(name), "this cannot name a host", fix)
    return list(dict.fromkeys(names))


@click.group()
def hosts() -> None:
    """Add other hosts to a cluster."""


@hosts.command()
@home_option
@click.option("--address", metavar="HOST[:PORT]", help="Where other hosts reach this one.")
@click.option("--listen", metavar="HOST[:PORT]", help="Where to listen, if that differs.")
def init(home: Home, address: str | None, listen: str | None) -> None:
    """On the controller: make the certificate authority, and start the broker.

    From then on each node is a host with an agent. Run it again to change the address.
    """
    from rota_dispatch.nats import broker, files

    authority = _authority(home)
    broker.program()
    before = authority.addresses() if authority.exists() else None
    public = broker.Address.parse(address or str(before[0] if before else "127.0.0.1"))
    if public != public.locally():
        fix = f"Give this host's name or address, with --listen {public.host} if need be"
        raise InputError(str(public), "other hosts cannot connect to this address", fix)
    bound = broker.Address.parse(listen, public.port) if listen else public
    bound = before[1] if before and not (address or listen) else bound
    prepare(home)
    authority.set_up(public, bound)
    if before and before[1] != bound:
        _stop_broker(home)
    authority.start_broker()
    words = home.overrides.read_text().split() if home.overrides.exists() else []
    if _SWITCH not in words:
        files.replace(home.overrides, "\n".join([*words, _SWITCH, ""]), 0o644)
        if home.socket.exists():
            subprocess.run([home.bin / "scontrol", "reconfigure"], stdin=subprocess.DEVNULL)
    tell(f"the broker listens on {bound}. Next: rota hosts enroll NAME")
    if bound.is_loopback():
        tell("only this host can reach that. For others, give --address with this host's IP")
    if before and before[0] != public and authority.enrolled():
        tell(f"hosts that were enrolled before still look for {before[0]}: enroll them again")


@hosts.command()
@home_option
@click.argument("names", nargs=-1, required=True)
@click.option("--submit", is_flag=True, help="Let it speak for ordinary users, as a login host.")
@click.option("--admin", is_flag=True, help="Let it speak for anyone, root included.")
@click.option(
    "-o",
    "--output",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The folder for the files. [default: the current one]",
)
def enroll(home: Home, names: tuple[str, ...], submit: bool, admin: bool, output: Path) -> None:
    """On the controller: write each host's credentials, as NAME.rota-host.

    A node has its name in slurm.conf. Credentials that a host had before are revoked.
    """
    from rota_live.controller.audit_log import note_beside

    authority, wanted = _authority(home), _names(names)
    if again := sorted(authority.enrolled().keys() & wanted):
        tell(f"this revokes the earlier credentials of {compress_hostlist(again)}")
    paths = authority.enroll(
        wanted, speaks_for := "administrators" if admin else "users" if submit else "jobs", output
    )
    note_beside(home.log, f"enrolled {compress_hostlist(wanted)}, to speak for {speaks_for}")
    click.echo("\n".join(map(str, paths)))
    tell(f"keep these secret. Move each to its host, and there: rota hosts join {paths[0].name}")


@hosts.command()
@home_option
@click.argument("names", nargs=-1, required=True)
def revoke(home: Home, names: tuple[str, ...]) -> None:
    """On the controller: shut hosts out, at once."""
    from rota_live.controller.audit_log import note_beside

    _authority(home).revoke(wanted := _names(names))
    note_beside(home.log, f"revoked the credentials of {compress_hostlist(wanted)}")


@hosts.command("list")
@home_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_hosts(home: Home, as_json: bool) -> None:
    """On the controller: show the enrolled hosts, and whom each may speak for."""
    rights = {name: host.speaks_for for name, host in _authority(home).enrolled().items()}
    if as_json:
        click.echo(json.dumps([{"name": n, "speaks_for": r} for n, r in rights.items()], indent=2))
        return
    width = max(map(len, ["HOST", *rights]))
    for name, whom in [("HOST", "SPEAKS FOR"), *rights.items()]:
        click.echo(f"{name:{width}}  {whom}")


@hosts.command()
@home_option
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--foreground", is_flag=True, help="Stay, and log here too: for systemd.")
def join(home: Home, file: Path | None, foreground: bool) -> None:
    """On a host: start its agent. The home keeps the credentials, so FILE is needed only once."""
    require_extra()
    from rota_dispatch.nats.credentials import Credentials
    from rota_hosts import agent

    kept = agent.credentials_path(home.path)
    if not (file or kept.exists()):
        fix = "Name the file that `rota hosts enroll` wrote on the controller"
        raise InputError(str(home.path), "this host has no credentials yet", fix)
    credentials = Credentials.load(file or kept)
    if (name := _joined_as(kept)) not in (None, credentials.name):
        cause = f"it is for {credentials.name}, and this host has joined as {name}"
        fix = f"To rename the host, let its jobs end, delete {kept} and join again"
        raise InputError(str(file), cause, fix)
    if os.geteuid() not in (0, credentials.controller_uid):
        fix = "Join as root, or as the user who runs the controller"
        raise InputError(credentials.name, "the agent could not run jobs as their owners", fix)
    prepare(home, relayed=not _authority(home).exists())
    if file:
        credentials.save(kept)
        agent.lock(home.path).stop()
    try:
        if foreground:
            agent.serve(home.path, lambda notices: tell(*notices), foreground=True)
        else:
            [outcome] = agent.start(home.path)
            tell(f"{outcome}. {env_hint(home)}")
    except RotaError:
        if file and not name:  # or the right file would be refused next
            kept.unlink()
        raise


def _joined_as(kept: Path) -> str | None:
    from rota_dispatch.nats.credentials import Credentials

    try:
        return Credentials.load(kept).name
    except (FileNotFoundError, InputError):  # joining again is the cure for damaged ones
        return None


@hosts.command()
@home_option
def stop(home: Home) -> None:
    """Stop this host's agent and broker. Jobs carry on.

    A controller that is running starts its broker again.
    """
    require_extra()
    from rota_hosts import agent

    if not any([agent.lock(home.path).stop(), _stop_broker(home)]):
        tell(f"no agent or broker was running in {home.path}")
