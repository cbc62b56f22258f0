"""Errors, files and text: what every other folder uses."""
