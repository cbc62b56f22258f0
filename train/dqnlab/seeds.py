"""Reset seeds. Training, choosing a policy and scoring it each have a range of their own."""

from random import Random

FIRST_TEST_SEED = 10_000
_BLOCK = 10**9


def validation_seed(run_seed: int, episode: int) -> int:
    return _BLOCK + (run_seed * 1_000_003 + episode) % _BLOCK


def training_seed(run_seed: int, env: int, episode: int) -> int:
    return 2 * _BLOCK + int(Random(f"{run_seed} {env} {episode}").random() * 2 * _BLOCK)
