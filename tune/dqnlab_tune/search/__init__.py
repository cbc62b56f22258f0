"""A search that allows for noise: a model of all runs, and the sampler, pruner and effects that go by it."""
