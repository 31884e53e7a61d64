"""Scoring models, labels and experiments."""
