"""Says what this host enforces on a node's jobs, and what it would take to enforce the rest."""

import os
from collections.abc import Sequence

from rota_node import addresses, cgroups, devices, namespaces
from rota_node.cards import Card
from rota_node.confinement import wants_addresses, why_pretended
from rota_node.messages import NodeGpus, Survey

Finding = dict[str, str]
"""`what` it is about, `how` that stands, and what more would take: `needs`, which may be empty."""
_CGROUP = "a delegated cgroup (v2) with the {} controller, as rota's systemd units give"


def _finding(what: str, how: str, needs: str = "") -> Finding:
    return {"what": what, "how": how, "needs": needs}


def findings(
    survey: Survey,
    nodes: Sequence[str],
    cgroup: cgroups.Delegated,
    cards: Sequence[Card],
    address_problem: str,
) -> list[Finding]:
    """`nodes` are all that the agent plays."""
    if cause := why_pretended(len(nodes), survey["cpus"]):
        real = "an agent that plays this node alone, on a host that has its CPUs"
        found = [_finding("node", f"pretended, as {cause}: nothing binds its jobs", real)]
        found.append(_memory(survey, cgroup))
    else:
        found = [_finding("node", "real"), _cpus(survey, cgroup), _memory(survey, cgroup)]
        found += _gpus(survey, survey["gpus"], cgroup, cards) if survey["gpus"]["gpus"] else ()
        found.append(_shm(survey, cgroup))
    if survey["one_host"] and addresses.lacking(nodes):
        needs = f"a mount namespace ({address_problem})" if address_problem else "NodeAddresses=YES"
        if address_problem or not wants_addresses(survey["rules"]):
            found.append(_finding("address", "none in jobs", needs))
    return found


def _needs_cgroup(controller: str, cgroup: cgroups.Delegated) -> str:
    return _CGROUP.format(controller) + (f" ({cgroup.problem})" if cgroup.problem else "")


def _cpus(survey: Survey, cgroup: cgroups.Delegated) -> Finding:
    rules, allowed = survey["rules"], len(os.sched_getaffinity(0))
    keys = "task/cgroup in TaskPlugin, and ConstrainCores=yes"
    if not rules["bind"]:
        return _finding("cpus", "not bound", keys)
    few = f"; jobs share the {allowed} that the agent may use" * (allowed < survey["cpus"]["count"])
    if rules["cpuset"] and "cpuset" in cgroup.controllers:
        return _finding("cpus", f"enforced by the kernel{few}")
    how = f"bound by affinity, which a program can leave until it is next polled{few}"
    return _finding("cpus", how, _needs_cgroup("cpuset", cgroup) if rules["cpuset"] else keys)


def _memory(survey: Survey, cgroup: cgroups.Delegated) -> Finding:
    if survey["memory_needs"]:
        return _finding("memory", "not enforced", survey["memory_needs"])
    if "memory" in cgroup.controllers:
        return _finding("memory", "enforced by the kernel")
    return _finding("memory", "polled, so a brief peak can pass", _needs_cgroup("memory", cgroup))


def _gpus(
    survey: Survey, node: NodeGpus, cgroup: cgroups.Delegated, cards: Sequence[Card]
) -> list[Finding]:
    loose = "not confined: only variables keep jobs to their own"
    if not survey["rules"]["devices"]:
        return [_finding("gpus", loose, "task/cgroup in TaskPlugin, and ConstrainDevices=yes")]
    found, files = [], devices.files_by_gpu(node, cards)
    every = devices.split(node, cards, ())
    missing = {n: paths for n, paths in files.items() if not devices.existing(paths)}
    if len(missing) == len(files):
        pass
    elif cgroups.can_deny_devices(cgroup.path) and len(every.numbers()) == len(every.others):
        found.append(_finding("gpus", "confined by the cgroup's device filter"))
    elif not (problem := namespaces.refusal(hiding=True)):
        found.append(_finding("gpus", "confined by a mount namespace"))
    else:
        rights = f"a delegated cgroup (v2), or Linux 5.12 and the right to mount ({problem})"
        found.append(_finding("gpus", loose, "root" if os.getuid() else rights))
    for number, paths in missing.items():
        file = " ".join(["its device file", *paths[:1]])
        needs = "its driver, or its File= in gres.conf" + ", and root" * bool(os.getuid())
        found.append(_finding("gpus", f"GPU {number} is not confined: {file} is missing", needs))
    if any(card.parent for card in cards):
        found.append(_finding("gpus", "only variables part the MIG instances of one card"))
    return found


def _shm(survey: Survey, cgroup: cgroups.Delegated) -> Finding:
    counted = "counted" if "memory" in cgroup.controllers else "counted only while mapped"
    shared = f"shared: {counted}, and not cleaned"
    if not survey["rules"]["shm"]:
        return _finding("/dev/shm", shared, "PrivateShm=YES")
    if problem := namespaces.refusal(hiding=False):
        needs = "root" if os.getuid() else f"the right to mount ({problem})"
        return _finding("/dev/shm", shared, needs)
    return _finding("/dev/shm", "each job's own: counted as its memory, and freed at its end")
