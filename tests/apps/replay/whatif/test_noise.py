"""Intervals and verdicts."""

import random

import pytest

from rota_replay.whatif.noise import differences, margin, t_critical


@pytest.mark.parametrize(
    ("alpha", "freedom", "published"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.05, 4, 2.776), (0.05, 29, 2.045), (0.01, 5, 4.032)],
)
def test_students_t_agrees_with_the_tables(alpha, freedom, published):
    assert t_critical(alpha, freedom) == pytest.approx(published, abs=0.001)


def test_an_interval_holds_the_true_mean_19_times_in_20():
    rng = random.Random(1)
    samples = [[rng.gauss(0, 1) for _ in range(5)] for _ in range(2000)]
    held = sum(abs(sum(sample) / 5) <= margin(sample) for sample in samples)
    assert held / 2000 == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(
    ("pairs", "verdict"),
    [
        ([(100, 80), (110, 91), (90, 69)], "better"),
        ([(100, 120), (110, 131), (90, 109)], "worse"),
        ([(100, 80), (110, 120), (90, 85)], "noise"),
        ([(1000, 1001), (1000, 1001)], "negligible"),
        ([(100, 98), (110, 108), (90, 88)], "negligible"),
        ([(0.1, 0.1), (0.3, 0.3)], "same"),
        ([(100, 10)], "untested"),
    ],
)
def test_verdicts(pairs, verdict):
    assert differences([pairs], better=-1)[0].verdict == verdict


def test_among_many_users_chance_alone_makes_almost_no_losers():
    rng = random.Random(2)

    def user(loss):
        return [(rng.gauss(100, 5), rng.gauss(100 + loss, 5)) for _ in range(5)]

    found = differences([user(0) for _ in range(1000)] + [user(100) for _ in range(30)], -1)
    assert sum(d.verdict != "noise" for d in found[:1000]) <= 5
    assert all(d.verdict == "worse" for d in found[1000:])


@pytest.mark.parametrize(
    ("pairs", "verdict"),
    [([(0, 37), (0, 45)], "worse"), ([(0, 37), (0, 0)], "noise"), ([(30, 37), (30, 45)], "noise")],
)
def test_a_wide_interval_does_not_hide_a_loss_that_every_run_shows(pairs, verdict):
    assert differences([pairs], -1)[0].verdict == "noise"
    assert differences([pairs], -1, loss=True)[0].verdict == verdict
