"""Calibrating shortlists, on probabilities that the true classes are drawn from."""

from dataclasses import replace

import numpy as np
import pytest

import ruleout
from ruleout._labels.label_model import LabelModel
from ruleout._metrics.coverage import calibrate
from ruleout._metrics.predictions import learn_errors
from ruleout.errors import RuleOutWarning

pytestmark = pytest.mark.filterwarnings("error")
K = 5


def rows(n, seed):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet([0.15] * K, n)
    return p, (p.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1).clip(max=K - 1)


NEW, _ = rows(3000, 1000)


def true(truth, seed=0):
    return ruleout.labels(is_=truth, classes=range(K))


def judged(y, p, level, selection="auto"):
    """The coverage on new rows, which their probabilities give exactly, and the mean length."""
    sets = calibrate(y, p, selection, LabelModel()).at(level)(NEW)
    return (NEW * sets).sum(axis=1).mean(), sets.sum(axis=1).mean()


def test_true_labels_give_the_conformal_rank():
    """Of 9 rows, 6 are right, and the others give their class 0.3, 0.2 and 0.1."""
    p = np.array([[0.9, 0.1]] * 6 + [[0.3, 0.7], [0.2, 0.8], [0.1, 0.9]])
    found = calibrate(y := ruleout.labels(is_=[0] * 9, classes=[0, 1]), p, "auto", LabelModel())
    new = np.array([[share, 1 - share] for share in (0.4, 0.3, 0.25, 0.2, 0.1, 0.05)])
    for level, held in {0.3: 0, 0.6: 0, 0.61: 2, 0.7: 2, 0.8: 4, 0.9: 5}.items():
        assert found.at(level)(new).tolist() == [[row < held, True] for row in range(6)]
    with pytest.warns(RuleOutWarning, match=r"91% takes every class.*9 held-out rows back 90\.0%"):
        assert found.at(0.91)(new).all()
    wary = calibrate(y, p, "auto", LabelModel(), margin=0.5)
    assert wary.coverages[-1] == pytest.approx(0.9 - 0.5 * (0.9 * 0.1 / 9) ** 0.5)


MATRIX = np.array([np.roll([0, 0.4, 0.3, 0.2, 0.1], shift) for shift in range(K)])


@pytest.mark.parametrize(
    ("size", "selection", "n", "longest"),
    [
        (1, "uniform", 600, 4.3),
        (3, "uniform", 2000, 2.3),
        ("random", "uniform", 2000, 3.1),
        (1, MATRIX, 3000, 4.5),
    ],
)
def test_ruled_out_labels_alone_seldom_fall_short(size, selection, n, longest):
    found = []
    for seed in range(20):
        p, truth = rows(n, seed)
        found.append(judged(ruleout.simulate(truth, size, selection, seed), p, 0.9, selection))
    coverages, lengths = np.transpose(found)
    assert coverages.mean() >= 0.9
    assert (coverages < 0.89).sum() <= 2
    assert lengths.mean() < longest


def test_shortlists_grow_with_the_level_and_hold_the_likeliest_class():
    p, truth = rows(2000, 0)
    for y in (true(truth), ruleout.simulate(truth), ruleout.simulate(truth, 3)):
        found = calibrate(y, p, "auto", LabelModel())
        sets = np.array([found.at(level)(NEW) for level in (0.1, 0.8, 0.9, 0.95)], dtype=int)
        assert (np.diff(sets, axis=0) >= 0).all()
        assert sets[0].tolist() == np.eye(K)[NEW.argmax(axis=1)].tolist()
        assert sets[-1].sum() > sets[1].sum()


def test_a_few_random_true_labels_shorten_the_shortlists():
    found, known = [], np.arange(1000) < 300
    for seed in range(10, 20):
        p, truth = rows(1000, seed)
        drawn = ruleout.simulate(truth)
        y = ruleout.labels(drawn.mask & ~known[:, None], is_=np.where(known, truth, None))
        with pytest.warns(RuleOutWarning, match="only if those were picked at random"):
            found.append([*judged(y, p, 0.9), judged(drawn, p, 0.9)[1]])
    coverage, length, without = np.mean(found, axis=0)
    assert coverage == pytest.approx(0.9, abs=0.015)
    assert length < without - 0.5


def test_true_labels_on_the_easy_rows_do_not_speak_for_the_shortlisted_ones():
    p, truth = rows(1500, 0)
    easy = p.max(axis=1) > 0.9
    lists = [None if sure else [k, (k + 1) % K] for sure, k in zip(easy, truth, strict=True)]
    y = ruleout.labels(is_=np.where(easy, truth, None), one_of=lists, classes=range(K))
    with pytest.warns(RuleOutWarning, match="only bound the coverage"):
        assert judged(y, p, 0.9)[0] >= 0.9


def test_answers_and_biased_labels_fall_back_on_a_bound():
    p, truth = rows(2000, 0)
    suggested = p.argmax(axis=1)
    answers = ruleout.labels(suggested=suggested, answer=suggested == truth, classes=range(K))
    with pytest.warns(RuleOutWarning, match="only bound the coverage"):
        assert judged(answers, p, 0.7)[1] == 1  # The yeses alone show that much.
    # Ruling out only the least likely class would pass for a model that is never wrong.
    shunning = ruleout.labels(np.where(np.eye(K)[truth], 2, p).argmin(axis=1), classes=range(K))
    for y in (answers, shunning):
        with pytest.warns(RuleOutWarning, match="only bound the coverage"):
            sets = calibrate(y, p, "auto", learn_errors(y, p, LabelModel())).at(0.9)(NEW)
        assert (NEW * sets).sum(axis=1).mean() >= 0.9


@pytest.mark.parametrize("share", [0.08, 0.5])
def test_wrong_labels_lengthen_shortlists(share):
    p, truth = rows(2000, 0)
    guesses = np.random.default_rng(0).integers(K, size=2000)
    y = true(np.where(np.arange(2000) < 2000 * share, guesses, truth))
    with pytest.warns(RuleOutWarning, match="Some labels seem wrong"):
        sets = calibrate(y, p, "auto", learn_errors(y, p, LabelModel())).at(0.9)(NEW)
    assert (NEW * sets).sum(axis=1).mean() > 0.92


def test_votes_back_only_their_consensus():
    p, truth = rows(2000, 0)
    y = ruleout.labels(votes=np.c_[truth, truth, (truth + 1) % K])
    with pytest.warns(RuleOutWarning, match="hold the voters' consensus"):
        sets = calibrate(y, p, "auto", learn_errors(y, p, LabelModel())).at(0.9)(NEW)
    assert (NEW * sets).sum(axis=1).mean() == pytest.approx(0.9, abs=0.02)


def test_each_class_gets_the_conformal_rank_among_its_own_rows():
    """Class 0 has 9 rows, as above. Class 1 has 4, which give it 0.9, 0.9, 0.4 and 0.25."""
    first = np.array([0.9] * 6 + [0.3, 0.2, 0.1] + [0.1, 0.1, 0.6, 0.75])
    y = ruleout.labels(is_=[0] * 9 + [1] * 4)
    found = calibrate(y, np.c_[first, 1 - first], "auto", LabelModel())
    new = np.array([[share, 1 - share] for share in (0.15, 0.25, 0.35, 0.55, 0.7, 0.8)])
    for level, (start, stop) in {0.4: (3, 3), 0.6: (3, 4), 0.7: (2, 5), 0.8: (1, 5)}.items():
        sets = found.per_class(level, y.classes)(new)
        assert sets.tolist() == [[row >= start, row < stop] for row in range(6)]
    with pytest.warns(RuleOutWarning, match="Every shortlist holds 1: .* 85%"):
        assert found.per_class(0.85, y.classes)(new).tolist() == [[True, True]] * 6


def three_ruled_out(truth, seed):
    return ruleout.simulate(truth, 3, random_state=seed, classes=range(K))


def some_true(truth, seed):
    is_true = np.arange(len(truth)) % 3 == 0
    mask = np.asarray(ruleout.simulate(truth, random_state=seed, classes=range(K)))
    return ruleout.labels(mask, is_=np.where(is_true, truth.astype(object), None))


def corrected_log(truth, seed):
    suggested = np.random.default_rng(seed + 50).integers(K, size=len(truth))
    is_named = (suggested != truth) & (np.arange(len(truth)) % 2 == 0)
    named = np.where(is_named, truth.astype(object), None)
    return ruleout.labels(suggested=suggested, answer=suggested == truth, is_=named)


@pytest.mark.parametrize("label", [true, three_ruled_out, some_true, corrected_log])
def test_each_class_is_covered_on_average(label):
    trials = []
    for seed in range(10):
        p, truth = rows(3000, seed)
        found = calibrate(label(truth, seed), p, "auto", LabelModel())
        sets = replace(found, notes=[]).per_class(0.8, np.arange(K))(NEW)
        trials.append([*(NEW * sets).sum(axis=0) / NEW.sum(axis=0), sets.sum(axis=1).mean()])
    *coverages, length = np.mean(trials, axis=0)
    assert min(coverages) > 0.79
    assert length < 2
