"""What `import dqnlab` offers, and what the commands call. docs/python.md describes it."""
