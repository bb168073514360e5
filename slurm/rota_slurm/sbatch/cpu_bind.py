"""srun's `--cpu-bind`."""

import re

_WORDS = {
    **dict.fromkeys(("no", "none"), "none"),
    **dict.fromkeys(("rank", "thread", "threads"), "threads"),
    **{word: f"{kind}s" for kind in ("core", "socket", "ldom") for word in (kind, f"{kind}s")},
    "rank_ldom": "rank_ldom",
}
_VERBOSE = {"v": True, "verbose": True, "q": False, "quiet": False}
_LISTED = re.compile(r"(map|mask)_?(cpu|ldom)[:=](.*)")
_ENTRY = {
    "map": re.compile(r"([0-9]{1,5}|0x[0-9a-f]{1,4})(\*[1-9][0-9]{0,5})?"),
    "mask": re.compile(r"(0x)?[0-9a-f]{1,2048}(\*[1-9][0-9]{0,5})?"),
}
_MOST_ENTRIES = 4096
_KINDS = (
    "none, threads, cores, sockets, ldoms, rank_ldom, map_cpu:LIST, mask_cpu:LIST, map_ldom:LIST"
    " or mask_ldom:LIST, with or without verbose"
)


def cpu_bind(value: str) -> str:
    """In one spelling, such as `cores`, `verbose,map_cpu:0,2`, `verbose,` or nothing."""
    kind, verbose = "", False
    entries: list[str] = []
    for word in filter(None, value.lower().split(",")):
        if word in _VERBOSE:
            verbose = _VERBOSE[word]
        elif word in _WORDS:
            kind, entries = _WORDS[word], []
        elif listed := _LISTED.fullmatch(word):
            kind, entries = f"{listed[1]}_{listed[2]}:", [listed[3]]
        elif entries:
            entries.append(word)
        else:
            raise ValueError(f"{word[:80]!r} is not {_KINDS}")
    if len(entries) > _MOST_ENTRIES:
        raise ValueError(f"a list may have {_MOST_ENTRIES} entries")
    for entry in entries:
        if not _ENTRY[kind.partition("_")[0]].fullmatch(entry):
            raise ValueError(f"{entry[:80]!r} is no entry for {kind} write as in 1,2 or 0x3*2")
    return "verbose," * verbose + kind + ",".join(entries)
