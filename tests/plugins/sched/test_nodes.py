"""The planner's set of nodes, compiled or not, against Python's own set."""

import random

import pytest

from rota.api import NodeSet
from rota_sched.planning.nodes import Nodes


def members(nodes):
    found = [nodes.after(-1)]
    while found[-1] >= 0:
        found.append(nodes.after(found[-1]))
    assert found[:-1] == list(NodeSet(int(nodes)))
    return set(found[:-1])


@pytest.mark.parametrize("size", [1, 7, 63, 64, 65, 128, 1000])
def test_it_does_what_a_set_does(size):
    dice = random.Random(size)
    for _ in range(40):
        counts = dice.choices([0, 1, size // 2, size], k=3)
        a, b, c = sets = [set(dice.sample(range(size), count)) for count in counts]
        one, two, three = (Nodes(size, int(NodeSet.of(each))) for each in sets)
        assert (one.common(two), one.within(two)) == (len(a & b), a <= b)
        assert one.meets_only(two, three) == bool(a & b - c)
        assert {node for node in range(size) if one.has(node)} == members(one) == a

        changed, node = one.copy(), dice.randrange(size)
        for change, arguments, expected in [
            (changed.keep, [two], a & b),
            (changed.add, [node], a & b | {node}),
            (changed.drop, [three], (a & b | {node}) - c),
            (changed.become_both, [two, three], b & c),
            (changed.become, [two], b),
            (changed.discard, [node], b - {node}),
            (changed.load, [1 << node], {node}),
        ]:
            change(*arguments)
            assert members(changed) == expected
        assert [members(each) for each in (one, two, three)] == sets
