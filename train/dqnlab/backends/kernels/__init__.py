"""Everything that numba compiles for the learner. Nothing here knows of torch or SB3."""
