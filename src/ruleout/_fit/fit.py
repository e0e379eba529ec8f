"""A fit, from top to bottom.

    rows → split → ( label model ⇄ learners ) → pool → measure and calibrate → refit

The label model (`_labels/label_model.py`) turns each item's statements into evidence: the
likelihood of those statements under each class. Learners (`_learners/`) see only that, and are
trained in folds and pooled (`ensemble.py`), by weights that also calibrate the probabilities. Their
out-of-fold predictions then show which annotators err, which changes the evidence. That is EM, and
`train` is its loop.
"""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._features.familiarity import Familiarity
from ruleout._features.rows import spread_rows
from ruleout._fit.class_names import fit_name_prior
from ruleout._fit.context import training_context
from ruleout._fit.ensemble import Ensemble, fit_ensemble
from ruleout._fit.familiarity import learn_familiarity, pick_familiar_rows
from ruleout._fit.holdout import Holdout, Predictions, dates_of, judge, scores_worse
from ruleout._fit.job import Job, TrainingSet
from ruleout._fit.selection import initial_label_model
from ruleout._labels.estimation import fit_label_model
from ruleout._labels.label_model import LabelModel
from ruleout._learners.predictors import Member
from ruleout._learners.protocol import Deadline, Options
from ruleout._messages import shown
from ruleout._metrics.coverage import Calibration
from ruleout._metrics.figures import Figures
from ruleout._training.context import Context, inside
from ruleout.errors import InputError

_MOST_ROUNDS = 3
# Another round is run if the new label model changes the evidence by this share of its information.
_WORTH_A_ROUND = 0.04
_MOST_ROWS_TO_PROBE = 4000


@dataclass(frozen=True)
class Fit:
    """A model, and what was learned of it on the way.

    Attributes:
        members: The pooled learners, whose weighted logits add up to the model's.
        rows: The rows that it was trained or chosen on; a sample of them, if they were streamed.
        ensemble: The members before any refit, with all that their learners found.
        unseen: Rows with the probabilities of models that didn't train on them.
        held_out: Those of them that were set aside, and had no say in the model either.
        figures: The accuracy on those.
    """

    members: list[Member]
    label_model: LabelModel
    rows: Ints
    summary: list[str]
    history: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    ensemble: Ensemble | None = None
    unseen: Predictions | None = None
    held_out: Predictions | None = None
    figures: Figures | None = None
    calibration: Calibration = field(default_factory=Calibration)
    familiarity: Familiarity | None = None

    @property
    def out_of_fold(self) -> tuple[Ints, Floats]:
        """Some of the rows, and their logits (K, rows) from the folds that left them out."""
        assert self.ensemble is not None
        positions, logits = self.ensemble.out_of_fold
        return self.rows[positions], logits


def fit(job: Job) -> Fit:
    """Set the `holdout` rows aside, train on the others, measure on them, and refit on all."""
    with training_context(job) as notes:
        holdout = _choose_holdout(job)
        held = holdout.rows
        if job.rows_in_memory is None:
            from ruleout._fit.streaming import train_streaming

            result = _measure(job, train_streaming(job, held), holdout)
        else:
            data = TrainingSet(job, job.rows_in_memory, held)
            result = _measure(job, train(data, job.selection, job.deadline), holdout)
            if (ensemble := result.ensemble) and ensemble.can_refit(held.size > 0, job.deadline):
                data = TrainingSet(job, job.rows_in_memory) if held.size else data
                result = replace(result, members=ensemble.refit(data), rows=data.rows)
    summary = [*result.summary, *_describe_holdout(result, held), *notes]
    return replace(result, summary=summary, familiarity=_learn_familiarity(job, result))


def train(data: TrainingSet, selection: Any, deadline: Deadline, cross_fit: bool = False) -> Fit:
    """Alternate the label model and the learners until the evidence stops changing.

    With `cross_fit`, every row gets an out-of-fold prediction, whatever that costs.
    """
    if not data.y.sizes.any():  # No row rules out a class.
        return _train_on_class_names(data)
    label_model, notes = initial_label_model(data, selection, deadline.share(0.5))
    ensemble = fit_ensemble(data, data.evidence(label_model), deadline, cross_fit)
    for rounds in range(1, _MOST_ROUNDS + 1):
        label_model = fit_label_model(label_model, data.y, *ensemble.out_of_fold, data.weights)
        ensemble, change = ensemble.with_evidence(data.evidence(label_model))
        if rounds == _MOST_ROUNDS or change < _WORTH_A_ROUND or not ensemble.can_retrain:
            break
        ensemble = ensemble.retrain(data)
    if label_model.temperature > 1:
        # A matrix that was counted from predictions bears out any confidence in them.
        ensemble = ensemble.calibrated(data.evidence(replace(label_model, transition_matrix=None)))

    if data.y.label_errors is None:
        notes += label_model.describe_errors()
    summary = [*notes, *ensemble.describe()]
    result = Fit(ensemble.members, label_model, data.rows, summary, ensemble.history, ensemble)
    return replace(result, unseen=Predictions.of(*result.out_of_fold))


def _train_on_class_names(data: TrainingSet) -> Fit:
    if (prior := fit_name_prior(data, data.evidence(LabelModel()))) is None:
        raise InputError("There is no usable label: no row rules out a class. Label some rows.")
    summary = ["No row has a label, so the model goes by the classes' names alone."]
    return Fit([prior], LabelModel(), data.rows, summary)


def _choose_holdout(job: Job) -> Holdout:
    """Random rows; or the latest, if times are named or a quick model of the earlier ones fails."""
    if job.times is not None:
        return Holdout(job.holdout_rows(job.times), "These are the latest rows, by --time.")
    random = Holdout(job.holdout_rows())
    if not random.rows.size or (dates := dates_of(job)) is None:
        return random
    name, days = dates
    latest, most = job.holdout_rows(days), min(job.capacity, _MOST_ROWS_TO_PROBE)
    earlier = job.apart_from(job.labelled, latest)
    if not (latest.size and job.y.sizes[earlier].any()):
        return random
    quick = Options("linear", encoder=job.options.encoder, seed=job.options.seed)
    data = TrainingSet(job, earlier[spread_rows(len(earlier), most)], latest, quick)
    with warnings.catch_warnings(action="ignore"), inside(Context()):
        probe = train(data, "uniform", job.deadline.share(0.15), cross_fit=True)
    later = Predictions.by(probe.members, job, latest[spread_rows(len(latest), most)])
    if probe.unseen is None or not scores_worse(job, later, probe.unseen):
        return random
    note = (
        f"These are the latest rows by {shown(name)}, since a model of the earlier rows "
        "does clearly worse on them: the classes drift. Retrain often."
    )
    return Holdout(latest, note)


def _measure(job: Job, result: Fit, holdout: Holdout) -> Fit:
    """Measure accuracy and calibrate shortlists. Without held-out rows, calibrate out of fold."""
    held = Predictions.by(result.members, job, holdout.rows) if holdout.rows.size else None
    how = result.members, result.label_model, held, result.unseen, holdout.note
    figures, calibration, weak = judge(job, *how)
    if held:
        result = replace(result, figures=figures, held_out=held, unseen=held.after(result.unseen))
    return replace(result, calibration=calibration, summary=[*result.summary, *weak])


def _learn_familiarity(job: Job, result: Fit) -> Familiarity | None:
    in_memory, seed = job.rows_in_memory, job.options.seed
    rows = result.rows if in_memory is None else in_memory
    some = pick_familiar_rows(job.is_labelled[rows], job.capacity, seed)
    columns = job.take(rows[some]) if in_memory is None else job.take(rows).with_features(some)
    groups = None if job.groups is None else job.groups[rows[some]]
    return learn_familiarity(result.members, columns, groups, job.rows.schema, seed)


def _describe_holdout(result: Fit, held: Ints) -> list[str]:
    if not held.size:
        return []
    text = f"{len(held):,} rows were set aside to judge the model"
    if result.ensemble is None or not np.isin(held[0], result.rows):
        return [f"{text}, and it wasn't trained on them."]
    text += ". It was then refitted on all rows"
    if kept := [base.family.name for base in result.ensemble.pooled if not base.trained.refit]:
        text += f", but for the {' and '.join(kept)}"
    return [f"{text}."]
