"""Figures, maps, films and the window."""
