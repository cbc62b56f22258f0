"""Optuna studies of dqnlab's settings."""
