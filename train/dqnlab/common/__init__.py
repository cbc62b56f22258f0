"""Errors, files, text and progress: what every other folder uses."""
