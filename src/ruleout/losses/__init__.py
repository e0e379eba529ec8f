"""Losses for ruled-out labels, each usable alone in a PyTorch loop."""

from ruleout.losses._table import Loss, get, names

__all__ = ["Loss", "get", "names"]
