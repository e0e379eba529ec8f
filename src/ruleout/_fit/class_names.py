"""The classes' names as a prior: a row is likelier to be of a class whose name it resembles."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
from scipy import optimize

from ruleout._arrays import Floats
from ruleout._features.embedded import Embedded
from ruleout._features.views import Views
from ruleout._fit.job import TrainingSet
from ruleout._labels.evidence import Evidence
from ruleout._learners.likelihood import losses
from ruleout._learners.predictors import PRIOR_NAME, Layers, Member
from ruleout._learners.protocol import MOST_CELLS

# A cosine times this is about a logit, for encoders trained to match sentences.
_SCALE = 25.0
# As shares of the usual scale: its spread, and the least that is of any use.
_DOUBT, _LEAST_SCALE = 0.32, 0.08
_CAPTION = "a photo of a {}."


def fit_name_prior(data: TrainingSet, evidence: Evidence) -> Member | None:
    """A model from the names alone, scaled by the rows' labels; None where it is of no use."""
    views, y = data.views, data.y
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])|[_./-]+", " ", str(name)) for name in y.classes]
    if not all(map(_is_worded, names)) or len(y) * len(names) > MOST_CELLS:
        return None
    if (block := _comparable(views)) is None:
        return None
    usual = block.encoder(views.columns).logit_scale or _SCALE
    if block.pixels is not None:
        names = [_CAPTION.format(name.lower()) for name in names]
    directions = np.ascontiguousarray(replace(block, pixels=None).of(names, views.columns).T)
    cosines, likelihoods = (data.features(block) @ directions).T, evidence.likelihoods

    def total(scale: float) -> float:
        surprise = ((scale / usual - 1) / _DOUBT) ** 2 / 2
        return float(losses(scale * cosines, likelihoods).sum()) + surprise

    scale = optimize.minimize_scalar(total, bounds=(0, 3 * usual), options={"xatol": 0.2}).x
    if scale < _LEAST_SCALE * usual:
        return None
    model = Layers([directions * np.float32(scale)], [np.zeros(len(names), dtype=np.float32)])
    return Member(PRIOR_NAME, block, model, 1.0)


def _is_worded(name: str) -> bool:
    """Whether it has two letters in a row, vowel signs included, or an ideograph or a syllable."""
    letters = "".join("a" if unicodedata.category(one)[0] in "LM" else " " for one in name)
    wide = any(one.isalpha() and unicodedata.east_asian_width(one) == "W" for one in name)
    return "aa" in letters or wide


def _comparable(views: Views) -> Embedded | None:
    """The longest column of text, or else the first of images, if its encoder reads names."""
    columns = views.columns
    if texts := [block for block in views.embedded if block.pixels is None]:
        return max(texts, key=lambda block: sum(map(len, columns.texts[block.column])))
    return next((one for one in views.embedded if "text" in one.encoder(columns).kinds), None)


def prior_logits(prior: Member | None, data: TrainingSet) -> Floats | None:
    """The prior's logits (K, n) of the labelled rows, which the learners add to."""
    if prior is None:
        return None
    z = prior.predictor(data.features(prior.view), data.options.device)
    return np.ascontiguousarray(z.T, dtype=np.float32)


def with_prior(members: list[Member], prior: Member | None) -> list[Member]:
    """Add the prior as a member. Each was trained on top of it, so it gets their total weight."""
    if prior is None:
        return members
    return [*members, replace(prior, weight=sum(member.weight for member in members) or 1.0)]


def split_off_prior(members: list[Member]) -> tuple[list[Member], Member | None]:
    """The members and the prior that `with_prior` joined."""
    if len(members) > 1 and members[-1].name == PRIOR_NAME:
        return members[:-1], replace(members[-1], weight=1.0)
    return members, None
