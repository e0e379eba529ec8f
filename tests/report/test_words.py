from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout._metrics.accuracy import Estimate
from ruleout._metrics.indicators import NOT_UNIFORM
from ruleout._report import words


@pytest.mark.parametrize(
    ("estimate", "said"),
    [
        (Estimate(0.856, 0.83, 0.88, "estimate", 5000), "about 86 of 100"),
        (Estimate(0.999, 0.99, 1, "truth", 5000), "nearly every row"),
        (Estimate(None, 0.7, 0.9, "bounds", 5000), "between 70 and 90"),
        (Estimate(0.9, 0.5, 1, "estimate", 50), "can't tell"),
        (Estimate(0.9, 0.88, 0.92, "estimate", 5000, (NOT_UNIFORM,)), "can't tell"),
    ],
)
def test_the_headline_is_no_surer_than_the_estimate(estimate, said):
    assert said in words.headline(estimate)


def test_a_label_is_said_the_short_way():
    y = ruleout.labels(
        ["b", None, None],
        is_=[None, "c", None],
        one_of=[None, None, ["a", "e"]],
        classes=[*"abcde"],
    )
    assert [words.statement(y, row) for row in range(3)] == ["not b", "is c", "one of a, e"]


@pytest.mark.parametrize(
    ("accuracy", "low", "target", "needed", "verdict"),
    [
        (0.9, 0.85, None, None, "600 more true labels should lift accuracy from about 80% to 90%."),
        (0.9, 0.75, None, None, "600 more true labels may lift accuracy from about 80% to 90%."),
        (0.804, 0.78, None, None, "More labels would hardly help: accuracy stays near 80%."),
        (0.9, 0.85, 0.95, 1234, "About 1,200 more true labels may reach 95%."),
        (0.9, 0.85, 0.83, 45, "About 45 more true labels should reach 83%."),
        (0.9, 0.85, 0.7, 0, "The present labels seem enough for 70%."),
        (0.9, 0.85, 0.99, np.nan, "99% seems out of reach with more labels alone."),
    ],
)
def test_a_plan_has_a_verdict(accuracy, low, target, needed, verdict):
    forecasts = pd.DataFrame({"kind": ["not", "true"], "added": 600, "worth": [1, 9], "low": low})
    forecasts = forecasts.assign(accuracy=[0.801, accuracy], needed=needed)
    assert (
        words.plan_verdict(SimpleNamespace(forecasts=forecasts, now=0.8, target=target)) == verdict
    )
