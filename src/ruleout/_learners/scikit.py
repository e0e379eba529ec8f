"""The user's scikit-learn classifier, trained by EM: a row counts once for each class it may be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ruleout._arrays import Floats
from ruleout._features.columns import Matrix
from ruleout._labels.evidence import softmax
from ruleout._learners.likelihood import fit_scale
from ruleout._learners.protocol import Problem, Trained
from ruleout.errors import InputError

_MOST_ROUNDS, _LEAST_GAIN = 10, 0.002
# A class counts for a row from this part of its likeliest class's weight.
_LEAST_PART = 0.02


@dataclass(frozen=True)
class Scikit:
    """The mean of fitted classifiers' logits. It isn't stored, since that would take a pickle."""

    models: list[Any]
    n_classes: int

    def __call__(self, x: Matrix, device: str = "cpu") -> Floats:
        z = np.zeros((x.shape[0], self.n_classes), dtype=np.float32)
        for model in self.models:
            if hasattr(model, "predict_proba"):
                p = np.zeros_like(z)
                p[:, model.classes_] = model.predict_proba(x)
                z += np.log(p + 1e-3 / self.n_classes)
                continue
            scores = model.decision_function(x)
            scores = np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores
            z[:, model.classes_] += scores - scores.min(axis=1, keepdims=True)
        return z / len(self.models)


def train_scikit(problem: Problem, x: Matrix) -> Trained:
    """Each round's weights come from out-of-fold predictions, which a forest can't memorise."""
    k, likelihoods = problem.n_classes, problem.likelihoods
    z = np.zeros_like(likelihoods) if problem.offset is None else problem.offset.copy()
    best_score = np.inf
    for _ in range(_MOST_ROUNDS):
        shares = softmax(z) * likelihoods
        shares /= shares.sum(axis=0)
        models = [_fit_clone(problem, x, shares, seen) for seen in problem.seen]
        if not problem.validation.size:
            return Trained(z[:, :0], Scikit(models, k))
        logits = problem.predict_folds([Scikit([model], k) for model in models], x)
        score, last = problem.score(logits), best_score
        if score < last:
            best_score, best = score, Trained(logits, Scikit(models, k))
        if score > last * (1 - _LEAST_GAIN) or not problem.deadline.left:
            break
        z = np.ascontiguousarray(Scikit(models, k)(x).T)
        z[:, problem.validation] = logits
        z *= fit_scale(logits, *problem.validation_labels)[0]
    return best


def _fit_clone(problem: Problem, x: Matrix, shares: Floats, seen: Floats) -> Any:
    weights = (shares * seen)[:, rows := np.flatnonzero(seen)]
    classes, places = np.nonzero(weights >= _LEAST_PART * weights.max(axis=0))
    model = clone(problem.options.model)
    try:
        return model.fit(x[rows[places]], classes, sample_weight=weights[classes, places])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(model).__name__} failed: {str(error).rstrip('.')}. It gets centred features, "
            "and each class as its position in classes_."
        ) from error
