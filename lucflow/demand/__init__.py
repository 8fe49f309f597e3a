"""Transition matrices, trends, capacity and demand."""
