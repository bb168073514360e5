"""`rota check`: what rota makes of a site's files."""

import json
import os
from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from rota.api import UNLIMITED, Cluster
from rota.errors import RotaError
from rota.notation import format_time
from rota.runtime import ROLES
from rota_cli.layout import columns, heading, paragraph
from rota_slurm import enforced
from rota_slurm.audit import Audit
from rota_slurm.conf.findings import Effect, Finding
from rota_slurm.options import SiteFiles, site_options
from rota_slurm.printing import counted, printable

_HEADINGS: dict[Effect, tuple[str, str | None]] = {
    "in_effect": ("In effect", None),
    "irrelevant": ("Irrelevant to scheduling and to jobs", None),
    "not_honoured": ("Affects scheduling or jobs in Slurm, but is not honoured here", "yellow"),
    "switched_off": ("Belongs to a plugin that is switched off", "yellow"),
    "unknown": ("Unknown", "yellow"),
}


@click.command()
@site_options
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--strict", is_flag=True, help="Also fail if a key is unknown or not honoured.")
def check(site_files: SiteFiles, as_json: bool, strict: bool) -> None:
    """Say what becomes of every key in a site's files."""
    audit = Audit(site_files.load())
    click.get_current_context().call_on_close(audit.choices.close)
    audit.validate()
    warnings = audit.warnings()
    if site_files.conf is None:
        warnings.insert(0, "no slurm.conf was given: name one with -f")
    if as_json:
        click.echo(json.dumps(_report(audit, warnings), indent=2))
    else:
        _print_cluster(audit)
        _print_plugins(audit)
        _print_enforced(audit)
        _print_keys(audit.findings)
        for title, lines in (("Notices", audit.config.notices), ("Warnings", warnings)):
            if lines:
                heading(title, "yellow")
                for line in lines:
                    paragraph(line, hanging=2)
    if audit.errors:
        raise RotaError("\n  ".join(audit.errors))
    lost = [f.label for f in audit.findings if f.effect not in ("in_effect", "irrelevant")]
    if strict and lost:
        raise RotaError(f"unknown or not honoured: {', '.join(lost)}")


def _summary(cluster: Cluster) -> dict[str, Any]:
    nodes = cluster.nodes
    gres: Counter[str] = Counter()
    for node in nodes:
        if node.gres:
            gres.update(node.gres)
    return {
        "name": cluster.name,
        "nodes": len(nodes),
        "cpus": int(nodes.cpus.sum()),
        "memory": int(nodes.memory.sum()),
        "gres": dict(gres),
        "node_states": dict(Counter(node.state for node in nodes)),
        "licenses": dict(cluster.licenses),
        "tres": list(cluster.tres),
        "partitions": [
            {
                "name": name,
                "default": partition is cluster.default_partition,
                "state": partition.state,
                "nodes": len(partition.nodes),
                "cpus": int(nodes.cpus[partition.nodes.mask(len(nodes))].sum()),
                "max_time": None if partition.max_time == UNLIMITED else partition.max_time,
                "priority_tier": partition.priority_tier,
            }
            for name, partition in cluster.partitions.items()
        ],
    }


def _report(audit: Audit, warnings: list[str]) -> dict[str, Any]:
    return {
        "files": list(map(str, audit.config.files)),
        "cluster": _summary(audit.site.cluster),
        "plugins": {ROLES[role].key: name for role, (name, _) in audit.chosen.items()},
        "policies": [policy.name for policy in audit.choices.policies],
        "keys": {
            effect: [asdict(finding) for finding in audit.findings if finding.effect == effect]
            for effect in _HEADINGS
        },
        "enforced": _enforced(audit),
        "notices": audit.config.notices,
        "warnings": warnings,
        "errors": audit.errors,
    }


def _print_cluster(audit: Audit) -> None:
    cluster, accounts = _summary(audit.site.cluster), audit.site.accounts
    memory = cluster["memory"]
    size = f"{memory // 1024:,} GB" if memory >= 10 * 1024 else f"{memory:,} MB"
    totals = f"{counted(cluster['nodes'], 'node')}, {counted(cluster['cpus'], 'CPU')}, {size}"
    click.secho(printable(f"Cluster {cluster['name']}: {totals}"), bold=True)
    away = {state: n for state, n in cluster["node_states"].items() if state != "UP"}
    for title, counts in (
        ("Out of service", away),
        ("Generic resources", cluster["gres"]),
        ("Licences", cluster["licenses"]),
    ):
        if counts:
            paragraph(f"{title}: " + ", ".join(f"{n:,} {name}" for name, n in counts.items()), 2, 2)
    if accounts.associations_supplied or accounts.qos_supplied:
        associations = counted(len(accounts.associations), "association")
        paragraph(f"Accounting: {associations}, {len(accounts.qos)} QOS")
    if audit.config.path:
        home = audit.config.path.parent
        names = (os.path.relpath(f, home) if home in f.parents else f for f in audit.config.files)
        paragraph("Files: " + ", ".join(map(str, names)), 2, 2)
    if cluster["partitions"]:
        heading("Partitions")
        rows = (
            (
                p["name"] + "*" * p["default"],
                p["state"],
                f"{p['nodes']:,}",
                f"{p['cpus']:,}",
                format_time(UNLIMITED if p["max_time"] is None else p["max_time"]),
                p["priority_tier"],
            )
            for p in cluster["partitions"]
        )
        columns([("NAME", "STATE", "NODES", "CPUS", "MAXTIME", "TIER"), *rows])


def _print_plugins(audit: Audit) -> None:
    heading("Plugins")
    rows = [
        (ROLES[role].key, f"{name} (missing)" if name and not plugin else name or "none")
        for role, (name, plugin) in audit.chosen.items()
    ]
    columns([*rows, ("Policies", ", ".join(p.name for p in audit.choices.policies) or "none")])


def _enforced(audit: Audit) -> list[dict[str, Any]] | None:
    """None where only the nodes' own agents can tell."""
    if audit.errors or audit.chosen["dispatch"][0] != "dispatch/local":
        return None
    from rota_live.running.confining import on_this_host

    return on_this_host(audit.site)


def _print_enforced(audit: Audit) -> None:
    if groups := _enforced(audit):
        heading("If this user ran the cluster here")
        for line in enforced.lines(groups):
            click.echo(f"  {line}")
    elif groups is None and not audit.errors:
        heading("Enforced on nodes")
        paragraph("It depends on each host: see `rota status` once they have joined.")


def _print_keys(findings: list[Finding]) -> None:
    for effect, (title, colour) in _HEADINGS.items():
        group = [finding for finding in findings if finding.effect == effect]
        heading(f"{title} ({len(group)})", colour if group else None)
        if colour:
            columns((_setting(f), _places(f), f.note) for f in group)
        elif effect == "in_effect":
            single = [f for f in group if f.section in ("global", "SchedulerParameters")]
            columns((_setting(f), ", ".join(f.by)) for f in single)
            _print_names([f for f in group if f.section not in ("global", "SchedulerParameters")])
        else:
            _print_names(group)


def _print_names(findings: list[Finding]) -> None:
    sections: dict[str, dict[str, None]] = {}
    for finding in findings:
        # The value is what makes some keys irrelevant.
        name = finding.with_values if finding.note or finding.of_flags else finding.key
        sections.setdefault(finding.section, {})[name] = None
    for section, names in sections.items():
        paragraph(f"{section}: {', '.join(names)}", hanging=2)


def _setting(finding: Finding) -> str:
    within = "" if finding.section == "global" else f"{finding.section}: "
    return within + finding.with_values


def _places(finding: Finding) -> str:
    first, *more = finding.places
    place = first if first.startswith("--set") else os.path.basename(first)
    return f"{place} and {len(more)} more" if more else place
