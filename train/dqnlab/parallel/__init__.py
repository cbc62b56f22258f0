"""Worker processes, and groups of seeds."""
