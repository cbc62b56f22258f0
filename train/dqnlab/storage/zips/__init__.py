"""Zips that plain SB3 loads, and a reader for them that unpickles nothing."""
