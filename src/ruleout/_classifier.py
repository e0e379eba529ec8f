"""`RuleOutClassifier`, the scikit-learn face; `load`, and `plan`."""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr

from ruleout._arrays import Array, Ints
from ruleout._data.dataset import Dataset
from ruleout._data.description import as_html, feature_lines
from ruleout._evaluation import fit_page, learn_new_errors
from ruleout._export import export
from ruleout._features.copies import likenesses
from ruleout._features.rows import as_rows
from ruleout._fit.fit import fit
from ruleout._fit.job import Job, rows_that_fit
from ruleout._fitted import Fitted
from ruleout._io.model_file import damaged, write_model
from ruleout._io.outputs import check_output, write_report
from ruleout._labels.build import as_labels
from ruleout._labels.classes import class_array
from ruleout._labels.label_model import LabelModel
from ruleout._labels.trust import apply_trust, with_trust
from ruleout._learners.protocol import Deadline
from ruleout._messages import check_lengths, check_number, listed, recording
from ruleout._metrics.accuracy import measure
from ruleout._model import Model, read
from ruleout._parameters import checked_options, checked_weights, stored_parameters
from ruleout._planning import FEWEST_ROWS, Plan, make_plan
from ruleout.errors import InputError

_MOST_HASHES = 200_000
_MOST_ROWS_TO_PLAN = 20_000
_QUICK = {"model": "linear", "loss": "auto", "verbose": False}
_QUICK |= dict.fromkeys(["epochs", "learning_rate", "weight_decay", "batch_size"])
_UPDATED = "It has since learned from further rows, by partial_fit."


@dataclass(eq=False, repr=False)
class RuleOutClassifier(Fitted, ClassifierMixin, BaseEstimator):
    """A classifier that learns from labels that say what a row is not.

    Args:
        model: "auto" averages the families that suit the data. Or one of "linear", "kernel",
            "mlp", "trees", "graph", "finetune", "cnn", "resnet32" and "densenet22", or a
            `torch.nn.Module` that maps a batch to logits (n, K), or a scikit-learn classifier that
            takes `sample_weight`.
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
            from and `predict_sets` is calibrated on. They join the training rows afterwards where
            a refit costs little. They are the latest rows if a `Dataset` has `times`, or if the
            classes drift along a date feature.
        memory: About how many gigabytes of rows to work on at once. Past that, or past 250,000
            labelled rows, `fit` chooses on a sample and then streams over the rest.
        checkpoints: A folder in which a long fit keeps its progress until it ends. The same fit,
            started again, resumes from there.
        verbose: Show progress bars.
        label_errors: The share of wrong statements, or "auto" to learn it for each labeller. With
            0, labels that contradict each other are refused.
        trusted: Labellers who are always right, by name. "true" stands for all of `is_`.

    Attributes:
        classes_: The classes, in the order of `predict_proba`'s columns.
        feature_kinds_: Each column's kind.
        summary_: What was chosen, in sentences.
        selection_: "uniform", "given", "learned" or "unknown".
        selection_matrix_: Q where it was given or learned, else None.
        history_: Each chosen model's losses by step.
        labellers_: For each `labeller`, their `statements`, and their `error_rate` with its
            interval from `low` to `high`. Where none is named, each source stands for one.
        estimate_: The accuracy on the `holdout` rows; None without them.
        comparison_: After a fit on a log, that accuracy minus its suggestions'; else None.

    Example:
        >>> import ruleout
        >>> from sklearn.datasets import load_wine
        >>> X, truth = load_wine(return_X_y=True)
        >>> wrong = ruleout.simulate(truth)  # One class that each wine is not.
        >>> model = ruleout.RuleOutClassifier("linear").fit(X[::2], wrong[::2])
        >>> bool((model.predict(X[1::2]) == truth[1::2]).mean() > 0.9)
        True
    """

    model: Any = "auto"
    loss: Any = "auto"
    selection: Any = "auto"
    random_state: int | None = 0
    _: KW_ONLY
    decompose: str = "after"
    encoder: str = "auto"
    time_limit: float | None = None
    kinds: Mapping[Any, str] | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    device: str = "auto"
    holdout: float = 0.0
    memory: float = 2.0
    checkpoints: str | os.PathLike[str] | None = None
    verbose: bool = False
    label_errors: float | str = "auto"
    trusted: Sequence[str] | str | None = None

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn from what is ruled out.

        Args:
            X: A `Dataset`, which brings its labels, groups and weights. Or an array, sparse
                matrix, DataFrame, list of texts or of image paths, or images (n, H, W[, C]). An
                array may be memory-mapped.
            y: What each row is not: a class or a collection of classes a row, a boolean n×K array
                or DataFrame, or `Labels`.
            groups: A value a row. Rows that share one stay on one side of every split.
            sample_weight: How much each row counts in training, beside the others.

        Returns:
            The classifier itself.
        """
        return self._fit(X, y, groups, sample_weight, None)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from further rows, without those that came before. For linear models and networks.

        On a classifier that isn't fitted, this is `fit`, with "auto" standing for "linear", or for
        "cnn" on an array of images. That call fixes the classes, the selection and the columns'
        kinds. Later calls add new levels and words, and end `predict_sets` and `familiarity`.

        Args:
            X: As for `fit`.
            y: As for `fit`.
            classes: All classes, where the first call's labels don't name them all.

        Returns:
            The classifier itself.
        """
        options = checked_options(self.get_params(deep=False))
        if isinstance(X, Dataset) and X.weights is not None:
            raise InputError("partial_fit takes no weights. Use fit, or drop that column.")
        classes = None if classes is None else class_array(classes)
        if not hasattr(self, "stored_"):
            _check_streams([self.model] if self.model in ("trees", "kernel", "graph") else [])
            family = self.model if self.model != "auto" else "cnn" if _are_images(X) else "linear"
            return self._fit(X, y, None, None, classes, model=family)
        model = self.stored_
        _check_streams([member.family for member in model.members if not member.streams])
        if classes is not None and set(classes.tolist()) != set(model.classes):
            raise InputError(
                f"classes differs from the model's: {listed(model.classes)}. They can't change "
                "after the first call; fit anew to add one."
            )
        X, y = self._labelled(X, y, may_be_blank=True)
        rows, labels = self.read_rows(X), as_labels(y, self.classes_)
        # A trusted annotator needn't speak in every batch.
        labels = apply_trust(with_trust(labels, trusted=self.trusted), self.label_errors, None)
        check_lengths(X=len(rows), y=len(labels))
        if not (labelled := np.flatnonzero(labels.labelled)).size:
            return self

        from ruleout._fit.incremental import update_model

        most = rows_that_fit(rows, len(self.classes_), self.memory)
        for some in np.array_split(labelled, -(-len(labelled) // most)):
            columns = rows.take(some)
            model = update_model(model, columns, labels[some], options)
            model = replace(model, hashes=_distinct(np.append(model.hashes, columns.hashes())))
        summary = model.summary if _UPDATED in model.summary else [*model.summary, _UPDATED]
        model = replace(model, estimate=None, calibration=None, familiarity=None)
        return self.adopt(replace(model, summary=summary))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Estimate the accuracy on rows whose labels say what they are not.

        Args:
            X: As for `fit`.
            y: As for `fit`.
            sample_weight: How much each row counts.

        Returns:
            The estimate of `ruleout.evaluate`; where only bounds hold, their middle; and where
            the labels are votes, the agreement with them.
        """
        X, y = self._labelled(X, y)
        p, label_model = self.predict_proba(X), self.stored_.label_model
        # Scores of several fits must compare, so uniform selection isn't tested again.
        selection = "uniform" if self.selection_ == "uniform" else label_model.assumed_selection
        known = None
        with suppress(InputError):  # The labels may name other classes than the model's.
            known = as_labels(y, self.classes_)
        if known is not None and len(known) == len(p):
            y = with_trust(known, self.label_errors, self.trusted)
            label_model = learn_new_errors(self, y, p, label_model)
        else:
            label_model = LabelModel(label_model.selection, label_model.transition_matrix)
        measurement = measure(y, self.classes_[p.argmax(axis=1)], selection, label_model, p=p)
        return measurement.score(checked_weights(sample_weight, len(p)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and its preprocessing to one file. A failure leaves an old one whole."""
        if any(member.family == "scikit" for member in self.stored_.members):
            raise InputError(
                "A scikit-learn classifier can't be saved in a model file, which holds no code. "
                "Choose one of ruleout's own models, or pickle this one if you trust its readers."
            )
        check_output(path, kind="model")
        write_model(path, self.stored_)

    def to_onnx(self, path: str | os.PathLike[str], with_encoder: bool = False) -> dict[str, Any]:
        """Write the model, with its preprocessing, as one ONNX file. Needs the `onnx` extra.

        Args:
            path: The file. Its graph gives `probabilities` and `prediction`.
            with_encoder: Put a frozen text encoder in the graph too, as a tuned one always is.
                The graph then takes tokens, and `NAME.tokenizer.json` is written beside it.

        Returns:
            The `type`, `shape` and `columns` of each of the graph's inputs, by name.
        """
        return export(self.stored_, path, with_encoder, self._moved_encoder)

    def to_html(self, path: str | os.PathLike[str], X: Any, y: Any = None) -> None:
        """Write the report on the fit: figures from the `holdout` rows, and the doubted labels.

        Args:
            path: The HTML file.
            X: What `fit` was given.
            y: What `fit` was given.
        """
        check_output(path, kind="report")
        forecast = None
        if FEWEST_ROWS <= self.stored_.seen <= _MOST_ROWS_TO_PLAN and not self.time_limit:
            with warnings.catch_warnings(action="ignore"), suppress(InputError):
                forecast = plan(X, y, **self.get_params(deep=False) | _QUICK)
        write_report(path, fit_page(self, X, y, forecast))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.three_d_array = True
        return tags

    def _fit(self, X: Any, y: Any, groups: Any, weights: Any, classes: Any, **changed: Any) -> Self:
        with recording(warned := list[str]()):
            job = self.make_job(X, y, groups, weights, classes, **changed)
            result = fit(job)
        hashes = alike = np.empty(0, np.uint64)
        if result.rows.size:
            columns = job.take(result.rows)
            hashes, alike = columns.hashes(), likenesses(columns)
        model = Model(
            parameters=stored_parameters(self.get_params(deep=False) | changed),
            schema=job.rows.schema,
            classes=job.y.classes.tolist(),
            members=result.members,
            label_model=result.label_model,
            summary=result.summary,
            history=result.history,
            estimate=None if result.figures is None else result.figures.estimate,
            hashes=_distinct(hashes),
            likenesses=_distinct(np.setdiff1d(alike, hashes)),
            seen=len(job.labelled),
            moments=None,
            calibration=result.calibration,
            familiarity=result.familiarity,
        )
        self.fit_warnings_ = warned
        return self.adopt(model, result)

    def make_job(
        self, X: Any, y: Any, groups: Any, weights: Any = None, classes: Any = None, **changed: Any
    ) -> Job:
        """What a fit starts from. The `changed` parameters hold for this job alone."""
        started = time.monotonic()
        options = checked_options(self.get_params(deep=False) | changed)
        schema = times = None
        if isinstance(data := X, Dataset):
            if self.kinds or classes is not None:
                data = replace(data, given_kinds=self.kinds, model_classes=classes)
            y = data.require_labels(self.encoder not in ("auto", "none")) if y is None else y
            X, schema, times = data.X, data.schema, data.times
            groups = data.named_groups if groups is None else groups
            weights = data.weights if weights is None else weights
        rows, labels = self._rows(X, schema, self.kinds), as_labels(y, classes)
        check_lengths(X=len(rows), y=len(labels))
        labels = apply_trust(labels, self.label_errors, self.trusted)
        if groups is not None:
            groups = _group_numbers(groups)
            check_lengths(X=len(rows), groups=len(groups))
        deadline = Deadline(started + 0.95 * self.time_limit) if self.time_limit else Deadline()
        how = self.selection, self.holdout, self.memory, deadline, self.checkpoints
        job = Job(rows, labels, groups, options, *how, checked_weights(weights, len(rows)), times)
        return job.with_copies()

    def _labelled(self, X: Any, y: Any, may_be_blank: bool = False) -> tuple[Any, Any]:
        """Rows for a fitted model, and their labels, which a `Dataset` may bring."""
        if y is None and isinstance(X, Dataset):
            X = self.view_dataset(X)
            y = X.require_labels(may_be_blank)
        return X, y

    @cached_property
    def stored_(self) -> Model:  # type: ignore[override]
        """Stands in until `adopt` sets the model."""
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not hasattr(self, "stored_"):
            return estimator_html_repr(self)
        return as_html(
            {
                "Model": self.summary_,
                "Classes": [f"{len(self.classes_):,}: {listed(self.classes_, 30)}"],
                "Features": feature_lines(self.stored_.schema.columns),
                "Accuracy": [str(one) for one in (self.estimate_, self.comparison_) if one],
            }
        )


def load(
    path: str | os.PathLike[str], module: Any = None, *, encoder: str | None = None
) -> RuleOutClassifier:
    """Read a model that `save` or `ruleout fit` wrote. No code in the file is ever run.

    Args:
        path: The model file.
        module: For a model that was your own `nn.Module`, one of that shape to take the weights.
        encoder: Where the model's pretrained encoder is now, if it has moved.

    Returns:
        The fitted classifier.

    Example:
        >>> import ruleout
        >>> ruleout.RuleOutClassifier().fit([[0], [9]], ["large", "small"]).save("sizes.ruleout")
        >>> ruleout.load("sizes.ruleout").predict([[8]]).tolist()
        ['large']
    """
    model = read(path)
    try:
        classifier = RuleOutClassifier(**model.parameters)
    except TypeError as error:
        raise damaged(path, "its parameters aren't a model's") from error
    if model.label_model.selection == "given":
        classifier.selection = model.label_model.transition_matrix
    if module is not None:
        classifier.model = model.attach(module)
    classifier.encoder = encoder or classifier.encoder
    return classifier.adopt(model)


def _distinct(hashes: Array) -> Array:
    return np.unique(hashes)[:_MOST_HASHES]


def plan(
    X: Any, y: Any = None, groups: Any = None, *, target: float | None = None, **parameters: Any
) -> Plan:
    """Measure accuracy by number of labels, and forecast what more of each kind would buy.

    Args:
        X: A `Dataset` with labels, or rows in any form that `fit` takes.
        y: Their labels, in any form that `fit` takes.
        groups: As for `fit`.
        target: An accuracy to reach, from 0 to 1.
        **parameters: Those of `RuleOutClassifier`, such as `model`.

    Returns:
        The `Plan`. It takes about twice as long as a fit.

    Example:
        >>> import ruleout
        >>> from sklearn.datasets import load_digits
        >>> X, truth = load_digits(return_X_y=True)
        >>> planned = ruleout.plan(X, ruleout.simulate(truth), model="linear")
        >>> planned.forecasts.sort_values("accuracy")["kind"].tolist()
        ['not', 'answer', 'true']
    """
    if target is not None:
        wanted = "an accuracy from 0 to 1, such as 0.9"
        check_number("--target", target, wanted, lambda x: 0 < x <= 1)
    return make_plan(RuleOutClassifier(**parameters).make_job(X, y, groups), target)


def _check_streams(others: list[str]) -> None:
    if others:
        raise InputError(
            f"partial_fit takes linear models and networks, but this has a {others[0]} model, "
            'which needs all rows at once. Use fit, or start from model="linear" or "mlp".'
        )


def _are_images(X: Any) -> bool:
    return X.schema.form == "images" if isinstance(X, Dataset) else as_rows(X).ndim > 2


def _group_numbers(groups: Any) -> Ints:
    """A number for each group. A row with a gap is a group of its own."""
    codes, _ = pd.factorize(np.asarray(groups, dtype=object).ravel())
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
