"""Scores of probabilities and of maps."""
