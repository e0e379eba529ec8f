"""What `clean` says of its own certainty, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout.errors import InputError


def test_a_classifier_that_repeats_rules_adds_no_confidence():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 3
    cues = rng.random((900, 9)) < np.where(truth[:, None] == np.arange(9) % 3, 0.3, 0.1)
    y = ruleout.labels(votes=np.where(cues, np.arange(9) % 3, -1))
    alone, voted = ruleout.clean(None, y), cues.any(axis=1)
    helped = ruleout.clean(cues.astype(float), y, model="linear")
    items = helped.items[voted]
    right = np.mean(items["label"] == truth[voted])
    assert items["confidence"].mean() == pytest.approx(right, abs=0.12)
    rates = [one.labellers["error_rate"].mean() for one in (alone, helped)]
    assert rates[1] == pytest.approx(rates[0], abs=0.02)


def test_bare_votes_and_missing_labels_are_refused():
    votes = np.arange(30).reshape(10, 3) % 4
    with pytest.raises(InputError, match=r"ruleout.labels\(votes="):
        ruleout.clean(None, votes)
    with pytest.raises(InputError, match="Give the labels too"):
        ruleout.clean(pd.DataFrame(votes))


def test_the_count_of_wrong_labels_is_the_sum_of_the_doubts():
    labellers = pd.DataFrame({"labeller": ["a"], "error_rate": 0.3, "low": 0.2, "high": 0.4})
    items = pd.DataFrame({"doubt": [0.3] * 100 + [np.nan]})
    assert "100 items with statements, about 30 were given a wrong label" in repr(
        ruleout.Cleaned(items, items, labellers)
    )


def test_no_error_in_few_statements_leaves_room_for_some():
    votes = np.tile(np.arange(44) % 4, (5, 1)).T
    table = ruleout.clean(None, ruleout.labels(votes=votes)).labellers
    assert table["error_rate"].max() < 0.01
    assert table["high"].min() == pytest.approx(3 / 44)


def test_rules_that_nothing_checks_give_no_count_of_wrong_labels():
    fires = np.random.default_rng(0).random((600, 3)) < 0.1
    y = ruleout.labels(votes=np.where(fires, "billing", None), otherwise="other")
    assert "any number may be wrong" in repr(ruleout.clean(None, y))
