"""Play two simple agents on the example site: python examples/gym/play.py"""

from pathlib import Path

import numpy as np
from rota_env import SchedulingEnv

SITE = Path(__file__).parents[1] / "site"


def first_that_fits(observation, mask):
    return int(mask.argmax())


def shortest_that_fits(observation, mask):
    limits = np.append(observation["jobs"][:, 1], np.float32(2))  # waiting comes last
    return int(np.where(mask, limits, np.inf).argmin())


def play(env, agent):
    observation, info = env.reset(seed=0)
    total, over = 0.0, False
    while not over:
        action = agent(observation, info["action_mask"])
        observation, reward, terminated, truncated, info = env.step(action)
        total, over = total + reward, terminated or truncated
    return total


if __name__ == "__main__":
    with SchedulingEnv(SITE / "workload.jsonl", conf=SITE / "slurm.conf") as env:
        for agent in (first_that_fits, shortest_that_fits):
            reward, summary = play(env, agent), env.replay.result().summary
            print(f"{agent.__name__}: reward {reward:.0f}, mean wait {summary['mean_wait']:.0f} s")
