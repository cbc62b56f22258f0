"""The settings, their checks and their files. Nothing here imports a slow library."""
