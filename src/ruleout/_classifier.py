"""`RuleOutClassifier`, the scikit-learn face, and `load`."""

import os
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._estimates.accuracy import estimate_accuracy, estimate_for
from ruleout._features.parts import Parts
from ruleout._features.schema import Schema, as_rows
from ruleout._io.model_file import damaged
from ruleout._labels.build import as_labels
from ruleout._learners.predictors import ensemble_logits
from ruleout._learners.task import Deadline
from ruleout._model import Model, read
from ruleout._parameters import checked_options, stored_parameters
from ruleout.errors import InputError

_MOST_HASHES = 200_000
_CELLS_AT_ONCE = 2**22


class RuleOutClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that learns from labels that say what a row is not.

    Args:
        model: "auto" averages the families that suit the data. Or one of "linear", "kernel",
            "mlp", "trees", "cnn", "resnet32" and "densenet22", or a `torch.nn.Module` that maps a
            batch to logits (n, K).
        loss: "auto" is the labels' likelihood. Or a name from `ruleout.losses.names()`, a loss from
            `ruleout.losses.get`, or a function of logits and a mask; these train networks only.
        selection: How the ruled-out classes were picked: "uniform", a K×K matrix Q[y, j], "learn"
            (fit Q), "unknown" (accuracy can only be bounded), or "auto", which learns Q if the
            labels aren't uniform.
        random_state: The seed; None gives a new one each time.
        decompose: How a one-label loss takes sets: "after" or "before" shuffling.
        encoder: A pretrained model for texts or images, by hub name or folder; "none"; or "auto",
            which uses a small one where the `encoders` extra is installed.
        time_limit: About how many seconds `fit` may take.
        kinds: A kind for any column: "number", "category", "date", "text" or "image" (paths).
        epochs: For networks. None leaves it to the learner, as with the next three.
        learning_rate: The peak of the cycle.
        weight_decay: AdamW's.
        batch_size: Rows a step.
        device: "auto", "cpu", "cuda" or "mps", for networks and encoders.
        holdout: The share of the labelled rows, up to 10,000 of them, that `estimate_` is taken
            from. They join the training rows afterwards where a refit costs little.
        verbose: Show progress bars.

    Attributes:
        classes_: The classes, in the order of `predict_proba`'s columns.
        feature_kinds_: Each column's kind.
        summary_: What was chosen, in sentences.
        selection_: "uniform", "given", "learned" or "unknown".
        selection_matrix_: Q where it was given or learned, else None.
        history_: Each chosen model's losses by step.
        estimate_: The accuracy on the `holdout` rows; None without them.
    """

    def __init__(
        self,
        model: Any = "auto",
        loss: Any = "auto",
        selection: Any = "auto",
        random_state: int | None = 0,
        *,
        decompose: str = "after",
        encoder: str = "auto",
        time_limit: float | None = None,
        kinds: Mapping[Any, str] | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        device: str = "auto",
        holdout: float = 0.0,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.loss = loss
        self.selection = selection
        self.random_state = random_state
        self.decompose = decompose
        self.encoder = encoder
        self.time_limit = time_limit
        self.kinds = kinds
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.device = device
        self.holdout = holdout
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from what is ruled out.

        Args:
            X: An array, sparse matrix, DataFrame, list of texts or of image paths, or images
                (n, H, W[, C]).
            y: What each row is not: a class or a collection of classes a row, a boolean n×K array
                or DataFrame, or `Labels`.
            groups: A value a row. Rows that share one stay on one side of every split.
        """
        started = time.monotonic()
        options = checked_options(self.get_params(deep=False))
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        rows = as_rows(X)
        schema = Schema.of(rows, self.kinds)
        parts, labels = self._read(schema, rows), as_labels(y)
        _check_length(len(parts), len(labels), "y")
        if groups is not None:
            groups = _group_numbers(groups)
            _check_length(len(parts), len(groups), "groups")

        from ruleout._learners.recipe import learn

        deadline = Deadline(started + 0.95 * self.time_limit) if self.time_limit else Deadline()
        found = learn(parts, labels, groups, options, self.selection, self.holdout, deadline)
        model = Model(
            stored_parameters(self.get_params(deep=False)),
            schema,
            labels.classes.tolist(),
            found.members,
            found.selection.name,
            found.selection.matrix,
            found.summary,
            found.history,
            found.estimate,
            np.unique(parts.hashes()[found.trained])[:_MOST_HASHES],
            {},
        )
        return self._adopt(model, found.held_out)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        columns = np.concatenate([z.argmax(axis=1) for z in self._logits(X)])
        return self.classes_[columns]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability (n, K). A DataFrame's columns are found by name."""
        return np.vstack([special.softmax(z, axis=1) for z in self._logits(X)])

    def score(self, X: Any, y: Any) -> float:
        """The estimated accuracy on rows whose labels `y` say what they are not.

        Where the labels only bound the accuracy, this is the middle of the bounds.
        """
        predictions = self.predict(X)
        if self.selection_ == "uniform":
            found = estimate_accuracy(y, predictions)
        else:
            found = estimate_for(y, predictions, self.selection_, self.selection_matrix_)
        return (found.low + found.high) / 2 if found.value is None else found.value

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and its preprocessing to one file. A failure leaves an old one whole."""
        check_is_fitted(self)
        self._model.write(path, self._notes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.three_d_array = True
        return tags

    def _adopt(self, model: Model, held_out: tuple[Ints, Floats] | None = None) -> Self:
        self._model, self._held_out, self._notes = model, held_out, model.notes
        self.classes_ = model.class_array
        self.feature_kinds_ = model.schema.kinds
        self.n_features_in_ = int(np.prod(model.schema.shape))
        vars(self).pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(list(model.schema.kinds), dtype=object)
        self.summary_, self.history_, self.estimate_ = model.summary, model.history, model.estimate
        self.selection_, self.selection_matrix_ = model.selection, model.matrix
        return self

    def _read(self, schema: Schema, rows: Any) -> Parts:
        parts = schema.read(rows)
        parts.device, parts.verbose = self.device, self.verbose
        parts.encoder = None if self.encoder in ("auto", "none") else os.fspath(self.encoder)
        return parts

    def _logits(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self)
        parts = self._read(self._model.schema, as_rows(X))
        step = max(1, min(8192, _CELLS_AT_ONCE // len(self.classes_)))
        for start in range(0, len(parts), step):
            some = parts if len(parts) <= step else parts[start : start + step]
            yield ensemble_logits(self._model.members, some)

    def _trained_on(self, X: Any) -> Bools:
        """Whether each row equals one that the model was trained or chosen on."""
        return np.isin(self._read(self._model.schema, as_rows(X)).hashes(), self._model.hashes)


def load(
    path: str | os.PathLike[str], module: Any = None, *, encoder: str | None = None
) -> RuleOutClassifier:
    """Read a model that `save` or `ruleout fit` wrote. No code in the file is ever run.

    Args:
        path: The model file.
        module: For a model that was your own `nn.Module`, one of that shape to take the weights.
        encoder: Where the model's pretrained encoder is now, if it has moved.
    """
    model = read(path)
    try:
        classifier = RuleOutClassifier(**model.parameters)
    except TypeError as error:
        raise damaged(path, "its parameters aren't a model's") from error
    if model.selection == "given":
        classifier.selection = model.matrix
    if module is not None:
        classifier.model = model.attach(module)
    classifier.encoder = encoder or classifier.encoder
    return classifier._adopt(model)


def _check_length(rows: int, length: int, name: str) -> None:
    if rows != length:
        raise InputError(
            f"The lengths differ: X has {rows:,} rows and {name} has {length:,}. Give {name} one "
            "entry a row."
        )


def _group_numbers(groups: Any) -> Ints:
    """A number for each group. A row with a gap is a group of its own."""
    codes, _ = pd.factorize(np.asarray(groups, dtype=object).ravel())
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
