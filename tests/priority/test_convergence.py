"""On a saturated cluster, usage converges on shares."""

import runpy

import pytest
from support.priority import EXAMPLES

example = runpy.run_path(str(EXAMPLES / "fairshare" / "converge.py"))


@pytest.mark.parametrize("algorithm", ["fair_tree", "classic", "depth_oblivious"])
def test_usage_converges_on_shares(algorithm):
    first, *_, last = example["weekly_parts"](algorithm, weeks=4)
    assert first["physics"] < 0.3
    assert last == pytest.approx({"physics": 0.6, "biology": 0.3, "design": 0.1}, abs=0.02)
