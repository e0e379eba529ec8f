"""A DataFrame, an array and a file give a model the same columns."""

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.rows import Rows
from ruleout._features.schema import Schema
from ruleout.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=90)
PRICES = (1000 * (TRUTH + 1) + 900 * RNG.random(90)).round(1)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=90), "D")
FRAME = pd.DataFrame(
    {
        "price": [f"{price:,.1f} €".translate(str.maketrans(",.", ".,")) for price in PRICES],
        "count": RNG.choice(["1", "2", "30", "NA"], 90),
        "day": DAYS.strftime("%d/%m/%Y"),
        "town": RNG.choice(["Lund", " Lund", "Malmo\u0308", "N/A"], 90),
        "paid": RNG.random(90) < 0.5,
        "postcode": RNG.choice(["01067", "80331"], 90),
    }
)
KINDS = ["number", "number", "date", "category", "number", "category"]
Y = ruleout.labels(is_=TRUTH)


def test_every_way_in_gives_one_model(tmp_path):
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    expected = RuleOutClassifier("linear").fit(ruleout.read(FRAME), Y).predict_proba(FRAME)
    assert np.mean(expected.argmax(axis=1) == TRUTH) > 0.9
    for X in (FRAME, FRAME.to_numpy(), ruleout.read(tmp_path / "table.csv")):
        model = RuleOutClassifier("linear").fit(X, Y)
        assert list(model.feature_kinds_.values()) == KINDS
        model.save(tmp_path / "model")
        for later in (X, FRAME, FRAME.to_numpy().tolist()):
            np.testing.assert_allclose(model.predict_proba(later), expected, atol=1e-6)
        np.testing.assert_allclose(
            ruleout.load(tmp_path / "model").predict_proba(FRAME), expected, atol=1e-6
        )


def test_a_later_row_is_read_in_the_formats_of_the_fit():
    schema = Schema.of(FRAME)
    row = FRAME[5:6].assign(price="2.500", day="01/02/1970", paid="TRUE", town="Malmö ")
    columns = Rows.of(row, schema).take(np.arange(1))
    assert columns.numbers[0, [0, 2, -1]].tolist() == [2500, 31, 1]
    assert list(columns.categories[0]) == ["Malmö"]


def test_a_model_without_formats_takes_words_as_they_are():
    schema = Schema("table", {"town": "category", "size": "number"}, True, [2], None)
    frame = pd.DataFrame({"town": ["NA", " a", True], "size": ["1.234", None, 2]})
    columns = Rows.of(frame, schema).take(np.arange(3))
    assert list(columns.categories[0]) == ["NA", " a", "True"]
    np.testing.assert_array_equal(columns.numbers[:, 0], [1.234, np.nan, 2])


def test_kinds_override_the_cells_and_leave_the_frame_alone():
    frame = FRAME.copy()
    rows = Rows.of(frame, None, {"count": "category", "paid": "category"})
    count, _, paid, _ = rows.take(np.arange(90)).categories
    assert ({*count.categories}, {*paid.categories}) == ({"1", "2", "30"}, {"true", "false"})
    assert frame.equals(FRAME)


@pytest.mark.parametrize(
    ("frame", "kinds", "message"),
    [
        (FRAME, {"twon": "text"}, "no column 'twon'. Did you mean 'town'"),
        (FRAME, {"town": "words"}, "Unknown kind of column"),
        (FRAME, {"town": "date"}, "X, row 0, column 'town': .* isn't a date"),
        (pd.DataFrame({"tags": [["a"], "b"]}), None, "'tags' of X holds lists"),
    ],
)
def test_refusals(frame, kinds, message):
    with pytest.raises(InputError, match=message):
        Schema.of(frame.assign(town="Lund"), kinds)
