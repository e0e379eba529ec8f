"""Warn of labels that can't teach what the user may expect."""

import numpy as np

from ruleout._arrays import Ints
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._messages import listed, warn

_FEWEST_A_CLASS = 5


def warn_of_weak_labels(file: str, y: Labels, mentions: Ints) -> None:
    """Warn of classes that no cell names, of too few labels, and of noes without a yes."""
    labelled, n_classes = int((y.sizes > 0).sum()), len(y.classes)
    if not labelled:
        return
    if len(unnamed := y.classes[mentions == 0]):
        warn(
            f"{file}: the labels never mention {listed(unnamed)}. Check the list of classes. "
            "A class that is never ruled out tends to be predicted too often, and one that is "
            "never a candidate won't be predicted; a few true labels for it would help."
        )
    worth = y.worth
    if worth < 2 * n_classes or y.sizes.sum() / (n_classes - 1) < _FEWEST_A_CLASS * n_classes:
        warn(
            f"{file} has too few labels for {n_classes:,} classes: those of its {labelled:,} "
            f"labelled row{'s' * (labelled > 1)} tell about as much as {worth:,.0f} true labels "
            "would. Expect a weak model. `ruleout plan` shows which labels to add."
        )
    answered = np.isin(y.union.source, (Source.ANSWER, Source.AUDIT))
    if answered.sum() == labelled and not y.union.is_candidate_set.any() and n_classes > 2:
        warn(
            f"{file} holds rejections only. They teach which suggestions to avoid, but not which "
            "of the other classes is right, and they can't measure accuracy. Add the suggestions "
            "that were accepted, or a few true labels a class."
        )
