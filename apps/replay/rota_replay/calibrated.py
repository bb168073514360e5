"""What a calibration does to a history and to its site."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from operator import itemgetter
from os import PathLike

from rota.api import UNLIMITED, Site
from rota.errors import InputError
from rota.notation import quoted
from rota.runtime import Assembly, Choices, events
from rota_replay.calibration.file import read_calibration
from rota_replay.calibration.model import (
    EACH,
    Away,
    Calibration,
    Closed,
    Limit,
    Order,
    Setting,
    Usage,
)
from rota_replay.calibration.order import in_recorded_order, order_settings
from rota_replay.calibration.policy import CalibratedSite
from rota_replay.history import History
from rota_replay.outages import Outage
from rota_slurm.audit import Audit
from rota_slurm.conf import config_of
from rota_slurm.conf.records import no_such
from rota_slurm.options import SiteFiles

POLICY = "calibration"
FIXED_ORDER = (
    "The calibration orders the queue by the recorded priorities, so priority settings, shares "
    "and usage have no effect, and cannot be compared."
)
_TO_COMPARE = "To compare priorities, calibrate again with --accounts or --keep-priorities"
_RANKING = (
    *("PriorityType", "PriorityFlags", "PriorityFavorSmall", "PriorityMaxAge"),
    *("PriorityDecayHalfLife", "PriorityUsageResetPeriod", "FairShareType", "UsageType"),
    *("FairShareDampeningFactor", "PriorityWeightAge", "PriorityWeightAssoc", "PriorityWeightQOS"),
    *("PriorityWeightFairshare", "PriorityWeightJobSize", "PriorityWeightPartition"),
    "PriorityWeightTRES",
)


def with_calibration(history: History, path: str | PathLike[str] | None) -> History:
    """The history with the calibration of a file, if there is one."""
    if path is None:
        return history
    calibration = read_calibration(path, history.timezone if history.from_accounting else None)
    notices = history.notices
    if order := calibration.order:
        if not any(job.recorded_priority for job in history.submissions):
            cause = "Order needs the jobs' recorded priorities, and the history has none"
            raise InputError(order.place, cause, "Export it with the column Priority")
        notices = [*notices, FIXED_ORDER]
    if not calibration.lines:
        notices = [*notices, f"{path} says nothing, so the replay is a plain one."]
    given = history.given | {"calibration"}
    return replace(history, calibration=calibration, given=given, notices=notices)


def calibrated_site(
    history: History, files: SiteFiles, load: Callable[[SiteFiles], Site]
) -> CalibratedSite:
    """The calibration's settings go after the files' and before `--set`, which can change them."""
    calibration = history.calibration
    settings = calibration.all(Setting)
    overrides = (*(each.text for each in settings), *files.overrides, f"Policies+={POLICY}")
    with blaming_lines(history):
        site = load(replace(files, overrides=overrides))
    masked = _priority_settings(site)
    if order := calibration.order:
        site = load(replace(files, overrides=(*overrides, *order_settings(order))))
    _check_names(calibration, site)
    config = config_of(site)
    written = config.without_overrides()
    for each in settings:
        key = each.text.partition("=")[0].removeprefix("SchedulerParameters.")
        if place := written.place(key):
            config.note(f"{each.place}: the calibration's {key} replaces the one at {place}")
    usage = {(each.account, each.user): each.raw_usage for each in calibration.all(Usage)}
    values = {field.name: getattr(site, field.name) for field in fields(Site)}
    values["usage"] = site.usage if files.usage else usage
    outages = (*history.outages, *_named_outages(calibration))
    return CalibratedSite(
        **values, calibration=calibration, outages=outages, priority_settings=masked
    )


@contextmanager
def blaming_lines(history: History) -> Iterator[None]:
    """An error about one of the calibration's settings gets its line as the place."""
    try:
        yield
    except InputError as error:
        if place := _places(history.calibration).get(error.place):
            raise InputError(place, error.cause, error.fix) from None
        raise


def _priority_settings(site: Site) -> dict[str, object]:
    config = site.config
    settings: dict[str, object] = {key: (config.written(key) or "").lower() for key in _RANKING}
    for name, partition in site.cluster.partitions.items():
        settings[f"the PriorityJobFactor of {name}"] = partition.priority_job_factor
        settings[f"the TRESBillingWeights of {name}"] = config.written("TRESBillingWeights", name)
    return settings


def _ranking(site: CalibratedSite) -> dict[str, object]:
    """All that would decide priorities, by what a user calls it."""
    ranking = site.priority_settings | {"the usage": dict(site.usage)}
    for name, qos in site.accounts.qos.items():
        ranking[f"the priority or usage factor of the QOS {name}"] = qos.priority, qos.usage_factor
    for each in site.accounts.associations:
        whose = f"{each.user} in {each.account}" if each.user else each.account
        ranking[f"the shares or priority of {whose}"] = each.shares, each.priority
    return ranking


def refuse_reordering(baseline: Site, side: Site, name: str) -> None:
    """Under a fixed order, a change of priorities would pass for one that makes no difference."""
    if not (isinstance(baseline, CalibratedSite) and isinstance(side, CalibratedSite)):
        return
    if order := side.calibration.order:
        before = _ranking(baseline)
        for what, value in _ranking(side).items():
            if before.get(what, value) != value:
                raise InputError(quoted(name), f"it changes {what}, {_but(order)}", _TO_COMPARE)


def check_calibration(history: History, choices: Choices, assembly: Assembly) -> None:
    """Refuse what can only be seen to be wrong once the site's plugins are known."""
    # A policy's points would be added to priorities that have them already, or to none like it.
    if (order := history.calibration.order) and (hooks := assembly.hooks["rota_priority_factor"]):
        cause = f"the policy {hooks[0].plugin} adds to priorities, {_but(order)}"
        raise InputError("Policies", cause, _TO_COMPARE)
    if not (places := _places(history.calibration)):
        return
    for finding in Audit(choices.site, choices).findings:
        for place in filter(None, map(places.get, finding.places)):
            if finding.effect == "unknown":
                fix = finding.note[:1].upper() + finding.note[1:]
                raise InputError(place, f"{finding.label} is unknown", fix)


def _places(calibration: Calibration) -> dict[str, str]:
    """The places of its settings, by those that the configuration gives them."""
    return {f"--set {quoted(each.text)}": each.place for each in calibration.all(Setting)}


def _but(order: Order) -> str:
    return f"but {order.place} fixes the queue's order to the recorded priorities"


def _check_names(calibration: Calibration, site: Site) -> None:
    cluster = site.cluster
    for line in calibration.lines:
        partitions: tuple[str | None, ...] = ()
        if isinstance(line, Limit):
            partitions = (line.partition,)
        elif isinstance(line, Away):
            partitions = line.among, line.only_for
            if isinstance(line.nodes, int) and line.nodes > len(cluster.nodes):
                cause = f"{line.nodes:,} nodes are away, of {len(cluster.nodes):,}"
                raise InputError(line.place, cause, "Give fewer, or write Closed for all")
            for node in () if isinstance(line.nodes, int) else line.nodes:
                if node not in cluster.nodes.index_of:
                    raise InputError(line.place, *no_such("node", node, cluster.nodes.names))
        for name in filter(None, partitions):
            if name not in cluster.partitions:
                raise InputError(line.place, *no_such("partition", name, cluster.partitions))


def calibration_notices(history: History, site: Site) -> Iterator[str]:
    """A misspelt name does nothing, but so does that of someone who ran nothing in this period."""
    lines = [*history.calibration.all(Limit), *history.calibration.all(Usage)]
    if not lines:
        return
    specs = {id(job.spec): job.spec for job in history.submissions}.values()
    known: dict[str, set[str | None]] = {
        "user": {spec.user for spec in specs},
        "account": {each.account for each in site.accounts.associations},
        "qos": {*site.accounts.qos, *(spec.qos for spec in specs)},
    }
    for line in lines:
        for kind, names in known.items():
            if (name := getattr(line, kind, None)) not in (None, EACH) and name not in names:
                yield f"{line.place}: no job has the {kind} {quoted(name)}, so it has no effect"


def _named_outages(calibration: Calibration) -> Iterator[Outage]:
    for spell in calibration.all(Away):
        if not isinstance(spell.nodes, int):
            yield Outage(spell.nodes, spell.start, spell.end, "calibration")


def calibrated(history: History, site: Site) -> History:
    """The history with its calibration's spells and order, as one site is to replay it."""
    calibration, nodes = history.calibration, site.cluster.nodes.names
    if not calibration.lines:
        return history
    outages = [*history.outages, *_named_outages(calibration)]
    outages += [Outage(nodes, s.start, s.end, "calibration") for s in calibration.all(Closed)]
    # The policy withholds nodes, and only an event makes the scheduler look again.
    changes = {t for spell in calibration.all(Away) for t in (spell.start, spell.end)}
    timed = [(time, events.SetNodes((), "UP")) for time in changes if abs(time) < UNLIMITED]
    jobs = history.submissions
    return replace(
        history,
        submissions=in_recorded_order(jobs, order) if (order := calibration.order) else jobs,
        events=sorted([*history.events, *timed], key=itemgetter(0)),
        outages=tuple(outages),
    )
