"""The classes' names as a prior: a text is likelier to be of a class whose name it resembles."""

import re
from dataclasses import replace

import numpy as np
from scipy import optimize

from ruleout._arrays import Floats
from ruleout._fit.job import Sample
from ruleout._labels.evidence import Evidence
from ruleout._learners.likelihood import losses
from ruleout._learners.predictors import PRIOR_NAME, Layers, Member
from ruleout._learners.protocol import MOST_CELLS

# A cosine times this is about a logit, for encoders trained to match sentences.
_SCALE, _DOUBT = 25.0, 8.0
_LEAST_SCALE = 2.0


def name_prior(sample: Sample, evidence: Evidence) -> Member | None:
    """A model from the names alone, scaled by the rows' labels; None where it is of no use."""
    views, y = sample.views, sample.y
    texts = [block for block in views.embedded if block.pixels is None]
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])|[_./-]+", " ", str(name)) for name in y.classes]
    if not texts or not all(re.search(r"[^\W\d]{2}", name) for name in names):
        return None
    if len(y) * len(names) > MOST_CELLS:
        return None
    columns = views.columns
    block = max(texts, key=lambda block: sum(map(len, columns.texts[block.column])))
    directions = np.ascontiguousarray(block.of(names, columns).T)
    cosines, likelihoods = (sample.features(block) @ directions).T, evidence.likelihoods

    def total(scale: float) -> float:
        return (
            float(losses(scale * cosines, likelihoods).sum()) + ((scale - _SCALE) / _DOUBT) ** 2 / 2
        )

    scale = optimize.minimize_scalar(total, bounds=(0, 3 * _SCALE), options={"xatol": 0.2}).x
    if scale < _LEAST_SCALE:
        return None
    model = Layers([directions * np.float32(scale)], [np.zeros(len(names), dtype=np.float32)])
    return Member(PRIOR_NAME, block, model, 1.0)


def offset_by(prior: Member | None, sample: Sample) -> Floats | None:
    """The prior's logits (K, n) of the labelled rows, which the learners add to."""
    if prior is None:
        return None
    z = prior.predictor(sample.features(prior.view), sample.options.device)
    return np.ascontiguousarray(z.T, dtype=np.float32)


def with_prior(members: list[Member], prior: Member | None) -> list[Member]:
    """Each member was trained on top of the prior, so that joins them with all their weight."""
    if prior is None:
        return members
    return [*members, replace(prior, weight=sum(member.weight for member in members) or 1.0)]


def apart_from_prior(members: list[Member]) -> tuple[list[Member], Member | None]:
    """What `with_prior` was given."""
    if len(members) > 1 and members[-1].name == PRIOR_NAME:
        return members[:-1], replace(members[-1], weight=1.0)
    return members, None
