"""A costly family goes on only while it adds to the pool."""

import numpy as np
import pytest

import ruleout
from ruleout import RuleOutClassifier
from ruleout._fit.ensemble import fit_learners
from ruleout._fit.job import TrainingSet
from ruleout._labels.evidence import Evidence
from ruleout._learners.protocol import CLEAR_GAIN, Problem, Trained
from ruleout._learners.registry import _KERNEL, _LINEAR, _MLP, Family, Traits
from ruleout._learners.trees import train_trees
from ruleout._learners.without_rules import train_without_rules

X = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
TRUTH, FOLD = X.argmax(axis=1), np.arange(200)
PERFECT, BLANK = 20 * np.eye(3, dtype=np.float32)[TRUTH[FOLD]].T, np.zeros((3, 200), np.float32)


def problem(pool):
    return Problem(Evidence(ruleout.labels(is_=TRUTH)), folds=[FOLD], pool=pool)


def test_the_gain_is_a_paired_test_on_the_held_out_rows():
    # Each row's loss falls by the same amount, so the sum is √n times its own norm.
    assert problem(BLANK).gain(PERFECT) == pytest.approx(200**0.5, rel=3e-3)
    noise = np.random.default_rng(1).normal(size=(20, 3, 200)).astype(np.float32)
    assert np.mean([problem(BLANK).gain(z) > CLEAR_GAIN for z in noise]) <= 0.3
    assert problem(None).gain(BLANK) == np.inf


def test_trees_stop_after_their_trial_only_where_they_add_nothing():
    rounds = [train_trees(problem(pool), X).history["step"][-1] for pool in (PERFECT, BLANK)]
    assert rounds[0] == 30
    assert rounds[1] >= 60


def test_trees_grow_where_no_column_varies_within_a_fold():
    x = np.eye(600, 1, dtype=np.float32)  # Its one odd row is held out.
    assert np.isfinite(train_trees(problem(None), x).logits).all()


def test_on_many_rows_the_mlp_stands_trial_for_the_kernel(monkeypatch):
    trained, train = [], Family.train

    def watched(family, *arguments):
        trained.append(family.name)
        return train(family, *arguments)

    monkeypatch.setattr(Family, "train", watched)
    monkeypatch.setattr(Traits, "work", 10.0)
    noisy = (2 * X + np.random.default_rng(1).gumbel(size=X.shape)).argmax(axis=1)
    RuleOutClassifier(epochs=5).fit(X, ruleout.labels(is_=noisy))
    assert trained == ["linear", "MLP", "trees"]


def test_straight_borders_get_no_mlp_and_steps_keep_their_trees():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 6))
    noisy = (2 * x[:, :3] + rng.gumbel(size=(900, 3))).argmax(axis=1)
    straight = RuleOutClassifier().fit(x, ruleout.labels(is_=noisy)).summary_[-1]
    assert "MLP" not in straight
    assert "linear" in straight.partition("weighed")[0]
    striped = RuleOutClassifier().fit(x, ruleout.labels(is_=np.floor(3 * x[:, 0]) % 2)).summary_
    assert striped[-1].startswith("Model: trees")


def test_a_plan_that_is_out_of_time_trains_only_the_first_family(monkeypatch):
    trained, train = set(), Family.train

    def watched(family, *arguments):
        trained.add(family.name)
        return train(family, *arguments)

    monkeypatch.setattr(Family, "train", watched)
    ruleout.plan(X, ruleout.simulate(TRUTH), time_limit=1e-6)
    assert trained == {"linear"}


def test_a_kernel_that_the_trees_make_needless_gets_no_mlp():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1200, 6))
    noisy = (np.abs(x[:, 0]) > 0.5) ^ (rng.random(1200) < 0.1)
    summary = RuleOutClassifier(label_errors=0).fit(x, ruleout.labels(is_=noisy)).summary_[-1]
    assert summary.startswith("Model: trees")
    assert "MLP" not in summary


def test_a_refit_has_rounds_in_proportion_to_its_rows():
    trained = train_trees(problem(None), X)
    in_the_fold = trained.predictor.boosters[0].current_iteration()
    refitted = trained.refit(Problem(problem(None).evidence), X)
    assert refitted.boosters[0].current_iteration() == in_the_fold * 600 / 400


@pytest.mark.parametrize("n_true", [60, 300])
def test_true_labels_beat_many_rules_that_err_together(n_true):
    """The rules' border is turned by 45°, so imitating them gets three rows in four right."""
    x = np.random.default_rng(0).normal(size=(3000, 2))
    truth, votes = (x[:, 0] > 0).astype(int), (x[:1000].sum(axis=1) > 0).astype(int)
    by = [*map("rule {}".format, votes), *[None] * n_true]
    y = ruleout.labels(is_=[*votes, *truth[:n_true]], by=by, item=[*range(1000), *range(n_true)])
    model = RuleOutClassifier().fit(x[:1000], y)
    assert np.mean(model.predict(x[1000:]) == truth[1000:]) > 0.9
    assert "without the rules" in model.summary_[-1].partition("weighed")[0]


def test_rules_that_agree_dont_outvote_true_labels():
    """Five copies of one rule, which is wrong on half of the rows."""
    truth, votes = (X[:, 0] > 0).astype(int), (X[:, 1] > 0).astype(int)
    by = [f"rule {copy} for {vote}" for copy in range(5) for vote in votes] + [None] * 100
    y = ruleout.labels(
        is_=[*votes] * 5 + [*truth[:100]], by=by, item=[*range(600)] * 5 + [*range(100)]
    )
    for x in (X, None):
        cleaned = ruleout.clean(x, y)
        assert (cleaned.items["label"][:100] == truth[:100]).all()
        assert cleaned.labellers["error_rate"].iloc[-1] < 0.05


def beside_rules(truth, known, fires, seed=0):
    """A rule for each class, right about nine times in ten, and the true labels of some rows."""
    rng, fired = np.random.default_rng(seed), np.flatnonzero(fires)
    votes = np.where(rng.random(len(truth)) < 0.85, truth, rng.permutation(truth))[fired]
    by = [*map("rule {}".format, votes), *[None] * len(known)]
    said, items = [*votes, *truth[known]], [*fired, *known]
    return ruleout.labels(is_=said, by=by, item=items, n_items=len(truth))


@pytest.mark.parametrize("classes", [[0], [0, 1]])
@pytest.mark.parametrize("among", ["all rows", "rows that the rules miss"])
def test_true_labels_of_some_classes_dont_push_out_the_others(classes, among):
    fires = np.arange(400) % 3 > 0
    known = np.isin(TRUTH[:400], classes) & (True if among == "all rows" else ~fires)
    y = beside_rules(TRUTH[:400], np.flatnonzero(known)[:40], fires)
    model = RuleOutClassifier().fit(X[:400], y)
    assert np.mean(model.predict(X[400:]) == TRUTH[400:]) > 0.85
    assert f"too few rows of {'2' if 1 in classes else '1, 2'} to judge" in " ".join(model.summary_)
    assert np.mean((ruleout.clean(None, y).items["label"] == TRUTH[:400])[fires]) > 0.85


@pytest.mark.parametrize("seed", range(20))
def test_random_or_balanced_true_labels_may_check_the_rules(seed):
    """Also where the classes are uneven, and the rules fire on the rare ones alone."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, 2000, p=[0.8, 0.1, 0.1])
    fires = (rng.random(2000) < rng.uniform(0.2, 0.9)) & (truth >= seed % 2)
    balanced = np.concatenate([np.flatnonzero(truth == name)[:15] for name in range(3)])
    for known in (np.arange(rng.integers(60, 600)), balanced):
        assert not beside_rules(truth, known, fires, seed).unchecked_classes.size


def test_any_family_may_learn_from_the_true_labels_alone():
    """A ring is beyond a linear model, and the rules go by another column."""
    truth, votes = (np.hypot(*X.T[:2]) > 1.2).astype(int), (X[:400, 2] > 0).astype(int)
    by = [*map("rule {}".format, votes), *[None] * 150]
    y = ruleout.labels(is_=[*votes, *truth[:150]], by=by, item=[*range(400), *range(150)])
    model = RuleOutClassifier().fit(X[:400], y)
    assert np.mean(model.predict(X[400:]) == truth[400:]) > 0.9


def test_a_round_of_em_may_start_with_the_kernel():
    """As it does where the linear model has left the pool."""
    job = RuleOutClassifier().make_job(X, ruleout.labels(is_=TRUTH), None)
    families = [_KERNEL, _MLP]
    trained = fit_learners(families, TrainingSet(job, job.labelled), problem(None), {})
    assert [base.family for base in trained] == families


def test_a_pooled_family_stands_no_second_trial():
    """On labels that are noise the kernel adds nothing, so at first the MLP is skipped."""
    job = RuleOutClassifier().make_job(X, ruleout.labels(is_=TRUTH[::-1]), None)
    data, families = TrainingSet(job, job.labelled), [_LINEAR, _KERNEL, _MLP]
    noise = Problem(Evidence(ruleout.labels(is_=TRUTH[::-1])), folds=[FOLD])
    assert [base.family for base in fit_learners(families, data, noise, {})] == families[:2]
    again = fit_learners(families, data, noise, dict.fromkeys(families))
    assert [base.family for base in again] == families


def test_a_learner_without_a_refit_has_none_without_the_rules():
    """Its view would be fitted anew, and no longer suit it."""

    def train(problem, x):
        return Trained(BLANK, lambda x, device: np.zeros((len(x), 3)))

    assert train_without_rules(train, problem(None), X).refit is None
