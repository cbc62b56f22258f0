"""Reset seeds. Training, choosing a policy and scoring it each have a range of their own."""

from random import Random

FIRST_TEST_SEED = 10_000
_BLOCK = 10**9


def validation_seed(run_seed: int, purpose: str, episode: int) -> int:
    """Each purpose has its own episodes, however many another has played."""
    return _BLOCK + int(Random(f"{run_seed} {purpose} {episode}").random() * _BLOCK)


def training_seed(run_seed: int, env: int, episode: int) -> int:
    return 2 * _BLOCK + int(Random(f"{run_seed} {env} {episode}").random() * 2 * _BLOCK)
