"""Train classifiers from labels that say what a row is not."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ruleout import errors, losses, papers
    from ruleout._active.choice import choose_questions
    from ruleout._classifier import RuleOutClassifier, load
    from ruleout._labels.build import labels
    from ruleout._labels.labels import Labels
    from ruleout._labels.selection import selection_matrix
    from ruleout._labels.simulation import simulate
    from ruleout._metrics.accuracy import Estimate, estimate_accuracy
    from ruleout._metrics.classes import ClassEstimates, estimate_classes
    from ruleout._metrics.difference import estimate_difference

__version__ = "0.1.0"
__all__ = [
    "ClassEstimates",
    "Estimate",
    "Labels",
    "RuleOutClassifier",
    "choose_questions",
    "errors",
    "estimate_accuracy",
    "estimate_classes",
    "estimate_difference",
    "labels",
    "load",
    "losses",
    "papers",
    "selection_matrix",
    "simulate",
]

# Names load on first use, so that the command's help needs neither torch nor scikit-learn.
_HOMES = {
    "ClassEstimates": "_metrics.classes",
    "Estimate": "_metrics.accuracy",
    "Labels": "_labels.labels",
    "RuleOutClassifier": "_classifier",
    "choose_questions": "_active.choice",
    "estimate_accuracy": "_metrics.accuracy",
    "estimate_classes": "_metrics.classes",
    "estimate_difference": "_metrics.difference",
    "labels": "_labels.build",
    "load": "_classifier",
    "selection_matrix": "_labels.selection",
    "simulate": "_labels.simulation",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"ruleout.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"ruleout.{name}")
    raise AttributeError(f"module 'ruleout' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
