"""Tune a text encoder together with a linear head, starting from the best head on its vectors."""

from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ruleout._arrays import Floats, Ints
from ruleout._devices import pick_device
from ruleout._features.columns import Block, Columns, Joined
from ruleout._features.embedded import Weights, reads_text
from ruleout._labels.evidence import softmax
from ruleout._labels.statements import Source, Statements
from ruleout._learners.linear import fit_at, train_linear
from ruleout._learners.networks import keep_best
from ruleout._learners.objectives import Likelihood
from ruleout._learners.predictors import Layers, Member, ensemble_logits
from ruleout._learners.protocol import Problem, Trained
from ruleout._learners.trainable import Trainable, make_schedule
from ruleout._training.stack import ModuleStack
from ruleout._training.trainer import copies

_BATCH, _DECAY, _HEAD_SPEED, _TOKENS_AT_ONCE = 32, 0.01, 10, 1024
# The rate suits an encoder with so many weights to tune. Larger ones need lower rates.
_RATE, _WEIGHTS = 1e-4, 11e6
# Fewer rows get up to five times the epochs.
_ENOUGH_ROWS = 750
_MOST_GUESSES, _CLEAR_NATS = 4000, 3.0


class _Network(nn.Module):
    """A trainable copy of a linear member, from positions among the `columns` to logits."""

    def __init__(self, view: Any, head: Any, columns: Columns) -> None:
        super().__init__()
        self._view = view if isinstance(view, Joined) else Joined([view], [1.0])
        self._columns, texts = columns, [*filter(reads_text, self._view.blocks)]
        self.encoder = texts[0].encoder(columns).copy()
        self.module = self.encoder._model
        self.lengths: Any = sum(self.encoder.lengths(columns.texts[one.column]) for one in texts)
        # Adam's steps are of one size, so weights that are kept smaller learn faster.
        start = (torch.tensor(one / _HEAD_SPEED).float() for one in (*head.weights, *head.biases))
        self.head = nn.ParameterList(start)

    def forward(self, positions: Tensor) -> Tensor:
        pairs = zip(self._view.blocks, self._view.weights, strict=True)
        x = [w * self._read(block, positions.cpu().numpy()).to(self.head[0]) for block, w in pairs]
        return _HEAD_SPEED * torch.addmm(self.head[1], torch.hstack(x), self.head[0])

    def _read(self, block: Any, rows: Ints) -> Tensor:
        """Long texts go in parts, which the backward pass runs again, to save memory."""
        if not reads_text(block):
            return torch.tensor(self._columns.through(block)[rows])
        order = (lengths := self.lengths[rows]).argsort()
        count = min(len(rows) * lengths.max() // _TOKENS_AT_ONCE + 1, len(rows))
        parts = np.array_split(self._columns.texts[block.column][rows[order]], count)
        # A checkpoint repeats the dropout only on the devices of its arguments, so it gets one.
        run = partial(checkpoint, use_reentrant=False) if count > 1 else call
        embed = partial(self.encoder._embed, prompt=block.prompt)
        each = [run(lambda texts, _: embed(texts), texts, self.head[1]) for texts in parts]
        return nn.functional.normalize(torch.cat(each))[order.argsort()]

    def member(self, run: int) -> Any:
        own = self.encoder.tunable
        tuned = Weights(dict(zip(own, copies([*own.values()]), strict=True)))
        blocks = [replace(b, tuned=tuned) if reads_text(b) else b for b in self._view.blocks]
        head = Layers(*([_HEAD_SPEED * one] for one in copies([*self.head])))
        return Member("", replace(self._view, blocks=blocks), head, 1.0)


def train_finetune(problem: Problem, positions: Ints) -> Trained:
    """Tune on the labels that no rule gave, and then on confident predictions too, if that helps.

    Where there is little but rules, the head gets a strong penalty and the encoder one epoch.
    """
    views, y, rows = problem.views, problem.evidence.y, np.flatnonzero(problem.seen[0])
    x, checked = views.columns.through(views.dense)[positions], rows[y.is_checked[rows]]
    if problem.is_judged_by_rules or not checked.size:
        return _tune(problem, views.dense, fit_at(problem, x, -2), positions, rows, 1)
    votes = np.zeros((len(views.columns), problem.n_classes))
    votes[positions] = np.log(problem.likelihoods.T)
    problem = problem.without_rules()
    best = _tune(problem, views.dense, train_linear(problem, x).predictor, positions, checked, 2)
    others = np.setdiff1d(np.arange(len(views.columns)), positions[y.is_checked])
    if len(others) < len(checked) or not (problem.validation.size and problem.deadline.left):
        return best
    others = others[:: len(others) // _MOST_GUESSES + 1]
    members = [
        Member("", cast(Block, best.view), best.predictor, 1.0),
        *filter(None, [problem.prior]),
    ]
    z = ensemble_logits(members, views.columns.with_features(others)) + votes[others]
    problem, positions = _with_guesses(problem, positions, others, softmax(z.T))
    rows = np.append(checked, np.arange(len(y), len(problem)))
    again = _tune(problem, best.view, best.predictor, positions, rows, 1)
    gain = (problem.score(best.logits) - problem.score(again.logits)) * len(problem.validation)
    return again if gain > _CLEAR_NATS else best


def _with_guesses(
    problem: Problem, positions: Ints, others: Ints, p: Floats
) -> tuple[Problem, Ints]:
    """Add the surer half of the `others` that `p` gives to each class, as true labels."""
    y, columns, prior = problem.evidence.y, problem.views.columns, problem.prior
    sure = pd.Series(p.max(axis=0)).groupby(p.argmax(axis=0)).rank(pct=True).to_numpy() > 0.5
    positions = np.append(positions, others[sure])
    new, shape = np.arange(len(y), len(positions)), (len(positions), len(p))
    guesses = Statements.from_pairs(new, p.argmax(axis=0)[sure], shape, Source.TRUE, True)
    both = Statements.concatenate([y.statements, replace(guesses, trusted=new > 0)])
    weights = np.append(problem.weights, np.ones(len(new), np.float32))
    y = replace(y, statements=both, n_items=len(positions))
    evidence = replace(problem.evidence, y=y, weights=weights)
    offset = ensemble_logits([prior], columns)[positions].T.astype(np.float32) if prior else None
    return replace(problem, evidence=evidence, offset=offset), positions


def _tune(
    problem: Problem, view: Any, head: Any, positions: Ints, rows: Ints, epochs: int
) -> Trained:
    """One cycle on these rows. It leaves some of the time, as its last check comes after it."""
    problem = replace(problem, deadline=problem.deadline.share(0.75))
    network = _Network(view, head, problem.views.columns)
    stack = ModuleStack(network, problem.n_classes, device := pick_device(problem.options.device))
    objective = Likelihood(problem, rows := problem.evidence.examples(rows), device)
    objective.lengths = network.lengths[positions[rows]]
    epochs = int(epochs * np.clip(_ENOUGH_ROWS / len(rows), 1, 5))
    rate = _RATE * min(1, _WEIGHTS / network.encoder.size) ** 0.5
    schedule = make_schedule(problem, epochs, _BATCH, [rate], [_DECAY])
    model = Trainable(stack, partial(torch.tensor, device=device), network.member)
    best: Any = keep_best(problem, model, objective, schedule, model.inputs(positions), rows)
    return replace(best, predictor=best.predictor.predictor, view=best.predictor.view)
