"""Gymnasium wrappers, with one job each."""
