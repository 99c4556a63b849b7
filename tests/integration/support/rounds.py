"""The rounds of a property test. RETRY_ROUNDS says how many, and RETRY_SEED is the first's seed.

A round depends only on its seed, so RETRY_SEED=<its seed> RETRY_ROUNDS=1 repeats it.
"""

import hashlib
import os

import pytest

BATCH = 20


def each_batch(default_rounds):
    """Gives the test `seeds`: as many rounds as share one nginx."""
    first = int(os.environ.get("RETRY_SEED", 0))
    seeds = range(first, first + int(os.environ.get("RETRY_ROUNDS", default_rounds)))
    batches = [seeds[start:start + BATCH] for start in range(0, len(seeds), BATCH)]
    return pytest.mark.parametrize("seeds", batches, ids=lambda each: f"{each[0]}-{each[-1]}")


def digest(data):
    return len(data), hashlib.sha256(data).hexdigest()


def near_a_boundary(random, low, high):
    """A number from low to high, often at either end or beside the size of a buffer."""
    edges = [low, low + 1, high - 1, high, *(2 ** n + d for n in range(12, 18) for d in (-1, 0, 1))]
    if random.random() < 0.4:
        return random.choice([edge for edge in edges if low <= edge <= high])
    return random.randint(low, high)


def play(rounds, *arguments):
    for each in rounds:
        try:
            each.play(*arguments)
        except Exception as error:
            drawn = {name: value for name, value in vars(each).items() if name[0] != "_"}
            raise AssertionError(f"in the round {drawn}") from error
