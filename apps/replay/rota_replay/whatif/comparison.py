"""Scenarios beside the baseline: every figure of every group, and what they come to in words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from math import ceil
from typing import Any

from rota_replay.display import amount, duration
from rota_replay.figures import COUNTS, FIGURES, FRACTIONS, alike, figure_of, own_keys
from rota_replay.table import GROUPINGS, SIZE_NAMES
from rota_replay.whatif.demand import JITTER
from rota_replay.whatif.losses import LOSSES, does_less, doubt_gains, losses, stopped
from rota_replay.whatif.measure import ALL, Measures
from rota_replay.whatif.noise import differences, margin, mean
from rota_replay.whatif.ranking import ranking
from rota_replay.whatif.scenario import Scenario
from rota_replay.whatif.verdict import UNRELIABLE, Trust, is_poor
from rota_replay.whatif.weeks import weeks, weeks_sentence

Cell = dict[str, Any]
"""One figure of one group on one side: `value`, `margin` and, but on the baseline, `baseline`,
`change`, `change_margin` and `verdict`."""
Groups = dict[str, dict[str, Cell]]
_NAMED = 3
_UTILISATIONS = ("utilization", "gpu_utilization", "memory_utilization")


@dataclass
class Basis:
    """What is known of the scenarios beside their runs."""

    remarks: dict[Scenario, list[str]] = field(default_factory=dict)
    """The warnings about each one's site."""
    advice: dict[Scenario, list[str]] = field(default_factory=dict)
    """What follows the warnings of its losses."""
    prices: dict[Scenario, float | None] = field(default_factory=dict)
    trust: Trust = None


def compare(
    scenarios: Sequence[Scenario], runs: Sequence[Sequence[Measures]], basis: Basis
) -> dict[str, Any]:
    """The first scenario is the baseline. The result is what `--json` prints."""
    sides: list[dict[str, Any]] = []
    unreliable = is_poor(basis.trust)
    for number, (scenario, repeats) in enumerate(zip(scenarios, runs, strict=True)):
        base = runs[0] if number else None
        # With other nodes or another load, less utilisation is not a worse use of the cluster.
        resized = repeats[0][ALL][ALL]["cpus"] != runs[0][0][ALL][ALL]["cpus"]
        neutral = _UTILISATIONS if resized or scenario.demand.load != 1 else ()
        side: dict[str, Any] = {
            "name": scenario.name,
            "changes": list(scenario.changes),
            "finding": [],
            "warnings": [],
            "stopped": {},
            "weeks": weeks(base, repeats) if base else None,
            "price": basis.prices.get(scenario),
            "price_per_hour_saved": None,
            "overall": _groups(ALL, repeats, base, neutral)[ALL],
            **{f"by_{kind}": _groups(kind, repeats, base) for kind in GROUPINGS},
        }
        if base:
            doubt_gains(side)
            side["stopped"] = stopped(side, sides[0])
            side["warnings"] = [*basis.remarks[scenario], *losses(side["overall"], side["stopped"])]
            side["warnings"] += basis.advice.get(scenario, ())
            side["price_per_hour_saved"] = _price_per_hour_saved(side)
            same = list(repeats) == list(base)
            rest = ["It changes none of the figures of the replay."] if same else _finding(side)
            side["finding"] = [*[UNRELIABLE] * unreliable, *side["warnings"], *rest, *_price(side)]
        sides.append(side)
    return {
        "unreliable": unreliable,
        "repeats": len(runs[0]),
        "noise": _noise(runs),
        "ranking": ranking(sides, runs),
        "sides": sides,
    }


def _price_per_hour_saved(side: Mapping[str, Any]) -> float | None:
    """The price over the hours of waiting that it saves all jobs of this history."""
    overall, price = side["overall"], side["price"]
    wait = overall.get("mean_wait", {})
    saves = wait.get("verdict") in ("better", "untested") and wait["change"] < 0
    if not (price and price > 0 and saves) or does_less(overall):
        return None
    return float(price / (-wait["change"] * overall["jobs"]["value"] / 3600))


def _price(side: Mapping[str, Any]) -> Iterator[str]:
    if side["price"] is not None:
        each = side["price_per_hour_saved"]
        saved = f": {amount(each)} for each hour of waiting saved in the replay" if each else ""
        yield f"Its price is {amount(side['price'])}{saved}."


def _groups(
    kind: str,
    runs: Sequence[Measures],
    base: Sequence[Measures] | None,
    neutral: Sequence[str] = (),
) -> Groups:
    present = {name for run in runs for name in run[kind]}
    names = [n for n in SIZE_NAMES if n in present] if kind == "size" else sorted(present)
    groups: Groups = {name: {} for name in names}
    own = own_keys(*(run[ALL][ALL] for run in runs)) if kind == ALL else ()
    for key in (*FIGURES, *own):
        figure, family = figure_of(key), {}
        for name in names:
            values = [run[kind].get(name, {}).get(key) for run in runs]
            if known := [value for value in values if value is not None]:
                groups[name][key] = {"value": mean(known), "margin": margin(known)}
            before = [run[kind].get(name, {}).get(key) for run in base or ()]
            pairs = zip(before, values, strict=False)
            if both := [(a, b) for a, b in pairs if a is not None and b is not None]:
                family[name] = both
        better = 0 if key in neutral else figure.better
        found = differences([*family.values()], better, figure.least, key in LOSSES)
        for name, difference in zip(family, found, strict=True):
            groups[name][key] |= asdict(difference)
    return groups


def _noise(runs: Sequence[Sequence[Measures]]) -> str:
    repeats = len(runs[0])
    if repeats == 1:
        return "Each side ran once, so a difference cannot be told from noise. Give more --repeats."
    if all(run == side[0] for side in runs for run in side):
        return (
            f"All {repeats} runs of each side came out the same. The differences are exact for "
            "this history; a real cluster would add noise of its own."
        )
    waits = [run[ALL][ALL].get("mean_wait", 0) for run in runs[0]]
    spread = (max(waits) - min(waits)) / mean(waits) if any(waits) else 0
    moved = f"{spread:.1%}" if spread >= 0.001 else "less than 0.1%"
    return (
        f"Each side ran {repeats} times with shifted timers and run times up to {JITTER:.0%} off, "
        f"which alone moved the baseline's mean wait by {moved}. ± is a 95% interval over those "
        "runs. It does not cover other months, with other jobs. Among many groups some differ by "
        "chance, so a group's verdict asks for more than its interval."
    )


def caveats(comparison: Mapping[str, Any]) -> Iterator[str]:
    """How far to believe a comparison: its noise, and what its baseline leaves undone."""
    yield comparison["noise"]
    if shut_out := comparison["sides"][0]["overall"]["shut_out"]["value"]:
        yield (
            f"In the baseline itself, jobs are rejected or never start: {shut_out:,.0f}. "
            "rota replay says why."
        )
    if lost := comparison["sides"][0]["overall"]["lost_cpu_hours"]["value"]:
        yield f"The baseline itself loses {amount(lost)} CPU-hours, which utilisation leaves out."


def relative(key: str, cell: Cell) -> str:
    """A change, such as `-33% ± 2%`. Fractions change by points, and counts by their number."""
    change, half, before = cell["change"], cell["change_margin"], cell["baseline"]
    if cell["verdict"] == "same":
        return "0"
    if key in FRACTIONS:
        return f"{100 * change:+z.1f}" + (f" ± {_up(100 * half, 1)}" if half else "") + " points"
    if key in COUNTS or before <= 0 or abs(change) > 10 * before:
        show = figure_of(key).show
        return ("+" if change > 0 else "") + show(change) + (f" ± {show(half)}" if half else "")
    digits = int(abs(change) < 0.1 * before)
    return f"{change / before:+z.{digits}%}" + (
        f" ± {_up(100 * half / before, digits)}%" if half else ""
    )


def _up(half: float, digits: int) -> str:
    """A margin is rounded up, so that none reads as 0."""
    return f"{ceil(half * 10**digits) / 10**digits:.{digits}f}"


def _finding(side: Mapping[str, Any]) -> Iterator[str]:
    overall = side["overall"]
    for key in ("mean_wait", "p95_wait", *_UTILISATIONS):
        if "verdict" in overall.get(key, ()):
            yield _sentence(key, overall[key])
    if side["weeks"]:
        yield weeks_sentence(side["weeks"])
    if overall.get("p99_wait", {}).get("verdict") == "worse":
        yield _sentence("p99_wait", overall["p99_wait"])
    moved = [k for k in own_keys(overall) if overall[k].get("verdict") in ("higher", "lower")]
    yield from (_sentence(key, overall[key]) for key in moved[:_NAMED])
    kind = "account" if len(side["by_account"]) > 1 else "user"
    if overall["jobs"]["margin"] is not None:
        for verdict, verb in (("better", "less"), ("worse", "longer")):
            yield _named_groups(kind, movers(side[f"by_{kind}"], verdict), verb)


def _sentence(key: str, cell: Cell) -> str:
    title, change = figure_of(key).title, relative(key, cell)
    before, after = alike(key, cell["baseline"], cell["value"])
    moves = f"from {before} to {after} in the replay ({change})"
    match cell["verdict"]:
        case "same":
            return f"{title} stays at {before} in the replay."
        case "noise":
            values = f"{before} to {after} ({change})"
            return f"{title} shows no clear change in the replay: {values} is within noise."
        case "negligible":
            return f"{title} stays at about {before} in the replay: too small a change to matter."
        case "doubtful":
            return f"{title} goes {moves}, but less gets done."
        case "untested":
            return f"{title} goes {moves}, which may be noise."
    verb = "rises" if cell["change"] > 0 else "falls"
    return f"{title} {verb} {moves}."


def movers(groups: Groups, verdict: str) -> list[tuple[str, Cell]]:
    """The groups whose mean wait gets better or worse, by the waiting that they gain or lose."""
    found = [name for name, g in groups.items() if g.get("mean_wait", {}).get("verdict") == verdict]
    found.sort(key=lambda n: -abs(groups[n]["mean_wait"]["change"]) * groups[n]["jobs"]["value"])
    return [(name, groups[name]["mean_wait"]) for name in found]


def _named_groups(kind: str, found: Sequence[tuple[str, Cell]], verb: str) -> str:
    if not found:
        return f"No {kind} waits measurably {verb} in the replay."
    named = [f"{name} (by {duration(abs(cell['change']))})" for name, cell in found[:_NAMED]]
    more = f" and {len(found) - _NAMED:,} more" if found[_NAMED:] else ""
    return f"{kind.title()}s that wait {verb} in the replay, on average: {', '.join(named)}{more}."
