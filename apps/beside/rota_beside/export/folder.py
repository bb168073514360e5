"""Putting an export together. The folder appears only when it is whole."""

import csv
import gzip
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

import yaml

from rota.errors import InputError
from rota_beside import listings
from rota_beside.export import conf
from rota_beside.export.jobs import Gathering, renamed
from rota_beside.export.pseudonyms import Pseudonyms, RealNames
from rota_beside.export.tables import Listing, read_listing
from rota_beside.slurm import Slurm, SlurmError, for_slurm
from rota_replay.export_folder import FILES, Export
from rota_replay.outputs import progress_bar
from rota_slurm.moments import parse_moment
from rota_slurm.zones import own_zone, zone_name

_LONGEST = 20 * 366 * 86400


def write_export(
    slurm: Slurm, folder: Path, since: str | None, anonymise: bool, tell: Callable[[str], None]
) -> tuple[Export, int]:
    """Returns what the folder says of itself, and how many jobs it has."""
    folder, asked = folder.resolve(), since or "now-30days"
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(str(folder), "it is there already", "Name a new folder, or an empty one")
    start, cluster = _start(asked), slurm.config["ClusterName"]
    if not slurm.keeps_accounts:
        fix = "It takes AccountingStorageType=accounting_storage/slurmdbd"
        raise InputError("", "this Slurm keeps no history of its jobs", fix)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Beside the folder and not in it, since it has the real names.
    partial = folder.with_name(f"{folder.name}.partial")
    with closing(Gathering(partial, slurm, asked, start)) as jobs:
        if jobs.reached > jobs.since:
            tell(f"going on from {for_slurm(jobs.reached)} UTC")
        with _progress(jobs, tell) as show:
            jobs.gather(show)
        missing = list(listings.hidden_from_user(slurm))
        outages = listings.of_outages(cluster, jobs.since, jobs.reached)
        tables = _tables(slurm, listings.of_accounts(cluster) | outages, missing)
        names = _pseudonyms(jobs, tables) if anonymise else RealNames()
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}") as scratch:
            (new := Path(scratch, "new")).mkdir(0o777 if anonymise else 0o700)
            _write_conf(slurm, new, names, missing)
            for table in tables:
                (new / FILES[table.kind]).write_text(table.text(names), encoding="utf-8")
            with gzip.open(new / FILES["history"], "wt", 6, encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, jobs.columns, extrasaction="ignore")
                writer.writeheader()
                writer.writerows(renamed(row, names) for row in jobs)
            export = Export(
                cluster=cluster,
                slurm=slurm.config["SLURM_VERSION"],
                timezone=zone_name(own_zone()),
                since=jobs.since,
                until=jobs.reached,
                was_busy=jobs.first_submit < jobs.since,
                anonymised=anonymise,
                missing=tuple(missing),
            )
            export.save(new)
            new.rename(folder)
        count = len(jobs)
    partial.unlink()
    return export, count


def _start(asked: str) -> int:
    now = int(time.time())
    try:
        start = parse_moment(asked, now, past=True, zone=own_zone())
    except ValueError as error:
        raise InputError("--since", str(error)) from None
    if not now - _LONGEST < start < now:
        raise InputError("--since", "it is not within the last 20 years", "Write, say, now-90days")
    return start


@contextmanager
def _progress(jobs: Gathering, tell: Callable[[str], None]) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line every few seconds."""
    if sys.stderr.isatty():
        with progress_bar(int(time.time()) - jobs.since, what="Exporting") as show:
            yield lambda reached: show(reached - jobs.since)
        return
    last = time.monotonic()

    def line(reached: int) -> None:
        nonlocal last
        if time.monotonic() > last + 10:
            last = time.monotonic()
            tell(f"{len(jobs):,} jobs, up to {for_slurm(reached)} UTC")

    yield line


def _tables(
    slurm: Slurm, commands: dict[str, tuple[str, ...]], missing: list[str]
) -> list[Listing]:
    tables = []
    for kind, command in commands.items():
        try:
            tables.append(read_listing(kind, slurm.run(*command)))
        except SlurmError as error:
            missing.append(f"{kind}, since {error}")
    for table in tables:
        if table.kind == "accounts":
            with suppress(SlurmError):
                table.join(read_listing("users", slurm.run(*listings.DEFAULT_ACCOUNTS)))
    return [table for table in tables if table.rows]


def _pseudonyms(jobs: Gathering, tables: list[Listing]) -> Pseudonyms:
    owners = {(row["User"], row["Account"]) for row in jobs}
    return Pseudonyms(
        {
            kind: chain((pair[n] for pair in owners), *(table.column(kind) for table in tables))
            for n, kind in enumerate(("user", "account"))
        }
    )


def _write_conf(slurm: Slurm, folder: Path, names: RealNames, missing: list[str]) -> None:
    """Without it, a replay infers the cluster from the history."""
    if (main := slurm.conf_path()) is None:
        missing.append("slurm.conf, which is not on this host")
        return
    beside = {name: main.with_name(name) for name in conf.COMPANIONS}
    for name, path in ({FILES["conf"]: main} | beside).items():
        try:
            if path.exists():
                (folder / name).write_text(conf.copied(path, names), encoding="utf-8")
        except (InputError, yaml.YAMLError) as error:
            # The message may quote a line, with a name or a secret in it.
            place = "" if names.hides else f" at {getattr(error, 'place', path)}"
            missing.append(f"{name}, which could not be read{place}")
