"""HTML in which any plain string stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from rota_slurm.printing import printable

_ROWS_AT_FIRST = 12


class Html(str):
    """Markup. Any other string is escaped wherever it is put."""


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else escape(printable(p)) for p in parts))


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """`class_` is `class`, and `aria_label` is `aria-label`. An empty or false one is left out."""
    written = "".join(
        f' {key.strip("_").replace("_", "-")}="{escape(printable(str(value)))}"'
        for key, value in attributes.items()
        if value
    )
    closing = "" if name == "input" else f"{joined(children)}</{name}>"
    return Html(f"<{name}{written}>{closing}")


def note(*text: str) -> Html:
    return tag("p", *text, class_="note")


def bullets(items: Iterable[str]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def section(title: str, *parts: str, **attributes: object) -> Html:
    return tag("section", tag("h2", title), *parts, **attributes)


def select(name: str, label: str, options: Iterable[tuple[str, str]], hidden: bool = False) -> Html:
    """`options` are values with their texts."""
    listed = (tag("option", printable(text, 60), value=value) for value, text in options)
    return tag("select", *listed, id=name, aria_label=label, hidden=hidden)


def swatch(colour: str) -> Html:
    return tag("i", class_="swatch", style=f"background: var(--{colour})")


def tile(title: str, value: str, remark: str = "", verdict: str = "") -> Html:
    below = tag("span", remark, class_="verdict") if remark else ""
    return tag("div", tag("span", title), tag("b", value), below, class_=f"tile {verdict}")


def finding(sentences: Iterable[str], tiles: Iterable[str]) -> Html:
    """The first sentence is the headline."""
    headline, *rest = sentences
    top = tag("h2", headline, class_="headline")
    return joined([top, bullets(rest), tag("div", *tiles, class_="tiles")])


def barred(text: str, part: float, colour: str = "s1", mark: float | None = None) -> Html:
    """A figure with a bar that is `part` full, and may have a mark across it."""
    bar = [tag("i", style=f"width: {min(part, 1):.1%}; background: var(--{colour})")]
    if mark is not None:
        bar.append(tag("b", style=f"left: {min(mark, 1):.1%}"))
    return tag("span", text, tag("span", *bar, class_="bar", aria_hidden="true"), class_="barred")


def table(
    heads: Sequence[str],
    rows: Iterable[Sequence[str]],
    verdicts: Sequence[str] = (),
    shown: int = _ROWS_AT_FIRST,
) -> Html:
    """A row's first cell names it. The rows after the first `shown` wait behind a button."""
    lines = []
    for number, (name, *cells) in enumerate(rows):
        labelled = (tag("td", c, data_label=h) for h, c in zip(heads[1:], cells, strict=True))
        verdict = verdicts[number] if verdicts else ""
        lines.append(tag("tr", tag("th", name, scope="row"), *labelled, class_=verdict))
    head = tag("thead", tag("tr", *(tag("th", text, scope="col") for text in heads)))
    if len(lines) <= shown + 2:
        whole = tag("table", head, tag("tbody", *lines), class_="figures")
        return tag("div", whole, class_="scrolls")
    first, rest = tag("tbody", *lines[:shown]), tag("tbody", *lines[shown:], hidden=True)
    more = tag("button", f"{len(lines) - shown:,} more rows", class_="more", aria_expanded="false")
    return tag("div", tag("table", head, first, rest, class_="figures"), more, class_="scrolls")
