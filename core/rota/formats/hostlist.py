"""Slurm's hostlists, such as `n[1-3,7]`."""


def expand_hostlist(text: str) -> list[str]:
    raise NotImplementedError


def compress_hostlist(names: list[str]) -> str:
    raise NotImplementedError
