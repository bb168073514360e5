"""Nothing public goes. The frozen examples beside this file are never edited either."""

from dataclasses import dataclass

import pytest

from support.promise import SNAPSHOT, broken, facts_of, public_facts


def test_nothing_public_has_gone():
    assert broken(SNAPSHOT.read_text().splitlines(), public_facts()) == []


def released(job, free=None, *, at=0): ...


@pytest.mark.parametrize(
    ("later", "gone"),
    [
        (lambda job, free=None, more=1, *, at=0, most=2: 0, []),
        (lambda job=None, free=None, at=0: 0, []),
        (lambda job, free=None: 0, ["f(at=)"]),
        (lambda job, state=None, *, at=0: 0, ["f(1: free)", "f(free=)"]),
        (lambda job, more=1, free=None, *, at=0: 0, ["f(1: free)"]),
        (lambda job, free, *, at=0: 0, ["f needs only: job"]),
        (lambda job, free=None, *, at=0, most: 0, ["f needs only: job"]),
    ],
)
def test_an_argument_may_come_but_not_go(later, gone):
    assert broken(facts_of("f", released), set(facts_of("f", later))) == gone


def test_an_attribute_may_come_but_not_go():
    @dataclass
    class Before:
        field: int = 0

        def method(self): ...

    class After:
        def __init__(self, field=0):
            self.field, self.added = field, 1

    before, after = set(facts_of("C", Before)), set(facts_of("C", After))
    assert broken(before, after) == ["C.method", "C.method needs only: -"]
    assert broken(after, before) == ["C.added"]
