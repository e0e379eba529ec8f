"""Reproduce Gao and Zhang 2021 and Feng et al. 2020, or run their protocols on your own work."""

from ruleout.papers._bounds import feng2020_bound, gao2021_bound
from ruleout.papers._dataset import Dataset
from ruleout.papers._experiments import published
from ruleout.papers._loaders import load_dataset
from ruleout.papers._results import Results
from ruleout.papers._sweep import reproduce, sweep

__all__ = [
    "Dataset",
    "Results",
    "feng2020_bound",
    "gao2021_bound",
    "load_dataset",
    "published",
    "reproduce",
    "sweep",
]
