"""Scores, their intervals, and the rules that say when a run may stop."""
