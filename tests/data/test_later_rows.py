"""Rows that are spelled, filled or spread otherwise than those that a model first saw."""

import warnings

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout._features.growth import grow_view
from ruleout._features.rows import Rows
from ruleout._features.tabular import Scaled
from ruleout.errors import InputError, RuleOutWarning

RNG = np.random.default_rng(0)
TRUTH = np.arange(120) % 3
TOWNS = np.array(["La Paz", "Århus", "Köln"])[TRUTH]
Y = ruleout.labels(is_=TRUTH)


def linear():
    return ruleout.RuleOutClassifier("linear", encoder="none")


def test_case_and_spacing_do_not_make_a_level_unseen():
    frame = pd.DataFrame({"town": TOWNS})
    frame.loc[5, "town"] = "KÖLN"
    model = linear().fit(frame, Y)
    shouted = pd.DataFrame({"town": ["LA  PAZ ", "a\u030arhus.", "KÖLN"]})
    np.testing.assert_array_equal(model.predict_proba(shouted), model.predict_proba(frame[:3]))

    check = model.predict
    with warnings.catch_warnings(action="error"):
        check(pd.concat([shouted, shouted, pd.DataFrame({"town": ["Lyon", None]})]))
    with pytest.warns(RuleOutWarning, match="'town' has values that .* such as 'Lyon'"):
        check(pd.DataFrame({"town": ["Köln", "Lyon"]}))


def test_an_empty_column_will_do_for_one_of_lists_or_objects():
    frame = pd.DataFrame({"size": TRUTH + RNG.random(120), "kind": TRUTH})
    frame["spot"] = [f"[{n / 9}, 2.5]" if n % 4 else "" for n in range(120)]
    frame["box"] = [f'{{"width": {n / 7}}}' for n in range(120)]
    model = linear().fit(ruleout.read(frame, is_="kind"))
    blank = frame.assign(spot="", box="NA")
    gaps = frame[["size"]].assign(**dict.fromkeys(["spot_1", "spot_2", "box.width"], np.nan))
    np.testing.assert_array_equal(
        model.predict_proba(ruleout.read(blank)), model.predict_proba(gaps)
    )
    blank.loc[61, "spot"], gaps.loc[61, ["spot_1", "spot_2"]] = "[1, 2]", (1, 2)
    np.testing.assert_array_equal(
        model.predict_proba(ruleout.read(blank)), model.predict_proba(gaps)
    )
    with pytest.raises(InputError, match="lacks the column 'spot_2'"):
        model.predict(ruleout.read(blank.assign(spot="[1]")))


def test_a_column_that_gives_the_label_away_where_it_is_filled():
    columns = {
        "reason": [f"r{k}{RNG.choice(5, p=[0.6, 0.1, 0.1, 0.1, 0.1])}" for k in TRUTH],
        "refund": np.where(TRUTH == 1, RNG.random(120), np.nan),
        "note": RNG.choice([*"pqrstuvw"], 120),
    }
    frame = pd.DataFrame(columns).mask(RNG.random((120, 3)) < 0.2).assign(kind=TRUTH)
    with pytest.warns(RuleOutWarning):
        reason, refund = ruleout.read(frame, is_="kind").warnings
    assert "'reason' gives the label away: where it is filled" in reason
    assert "'refund' gives the label away: it is filled only where the class is 1" in refund


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"town": TOWNS, "noise": RNG.normal(size=120)}),
        pd.DataFrame({"town": TOWNS, "noise": RNG.normal(size=120)}).astype({"town": "category"}),
        (1e6 + 5 * TRUTH + RNG.normal(size=120))[:, None],
    ],
    ids=["words", "levels", "scales"],
)
def test_partial_fit_outgrows_a_first_batch_of_one_row(X, tmp_path):
    model = linear().partial_fit(X[:1], Y[:1], classes=Y.classes)
    for start, end in ((1, 2), (2, 3), (3, 30), (30, 60), (60, 90), (90, 120)):
        model.partial_fit(X[start:end], Y[start:end])
    model.save(tmp_path / "model")
    assert np.mean(ruleout.load(tmp_path / "model").predict(X) == TRUTH) > 0.95


def test_pooled_scales_are_those_of_all_rows_and_keep_the_old_features():
    x = RNG.uniform(5, 9, size=(120, 2))
    rows = Rows.of(x, None)
    first, later = rows.take(np.arange(40)), rows.take(np.arange(40, 120))
    found = grow_view(old := Scaled.fit(first), later, 120)
    np.testing.assert_allclose([found.view.mean, found.view.scale], [x.mean(0), x.std(0)])
    np.testing.assert_allclose(
        found.view(later) * found.factor + found.shift, old(later), atol=1e-5
    )


def test_words_in_a_column_that_was_empty_at_first():
    frame = pd.DataFrame({"town": [None] * 3 + [*TOWNS[3:]]}, dtype=object).assign(size=1.5)
    with pytest.raises(InputError, match=r"'town'.* isn't a number.* column as a category"):
        linear().partial_fit(frame[:3], Y[:3]).partial_fit(frame[3:], Y[3:])
    model = linear().set_params(kinds={"town": "category"}).partial_fit(frame[:3], Y[:3])
    assert (model.partial_fit(frame[3:], Y[3:]).predict(frame[3:]) == TRUTH[3:]).all()
