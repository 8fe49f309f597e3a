"""Spatial allocation: from transition probabilities and demand to a land-use map."""
