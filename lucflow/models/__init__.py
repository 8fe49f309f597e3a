"""Transition models, one per module, which implement the interface in `base`."""
