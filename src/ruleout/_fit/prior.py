"""The classes' names as a prior: a text is likelier to be of a class whose name it resembles."""

import re

import numpy as np
from scipy import optimize

from ruleout._arrays import Floats
from ruleout._features.views import Views
from ruleout._labels.labels import Labels
from ruleout._learners.likelihood import evidence, losses
from ruleout._learners.predictors import PRIOR_NAME, Layers, Member
from ruleout._learners.protocol import MOST_CELLS

# A cosine times this is about a logit, for encoders trained to match sentences.
_SCALE, _DOUBT = 25.0, 8.0
_LEAST_SCALE = 2.0


def name_prior(views: Views, y: Labels, matrix: Floats | None) -> Member | None:
    """A model from the names alone, scaled by the rows' labels; None where it is of no use."""
    texts = [block for block in views.embedded if block.pixels is None]
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])|[_./-]+", " ", str(name)) for name in y.classes]
    if not texts or not all(re.search(r"[^\W\d]{2}", name) for name in names):
        return None
    if len(y) * len(names) > MOST_CELLS:
        return None
    columns = views.columns
    block = max(texts, key=lambda block: sum(map(len, columns.texts[block.column])))
    directions = np.ascontiguousarray(block.of(names, columns).T)
    labelled = np.flatnonzero(y.sizes)
    cosines = (columns.through(block)[labelled] @ directions).T
    likelihoods = evidence(y[labelled], matrix)

    def total(scale: float) -> float:
        return (
            float(losses(scale * cosines, likelihoods).sum()) + ((scale - _SCALE) / _DOUBT) ** 2 / 2
        )

    scale = optimize.minimize_scalar(total, bounds=(0, 3 * _SCALE), options={"xatol": 0.2}).x
    if scale < _LEAST_SCALE:
        return None
    model = Layers([directions * np.float32(scale)], [np.zeros(len(names), dtype=np.float32)])
    return Member(PRIOR_NAME, block, model, 1.0)
