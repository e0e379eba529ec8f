"""Python gives what the commands give."""

import numpy as np
import pandas as pd
import pytest

import ruleout as library
from ruleout.errors import InputError


@pytest.fixture(scope="module")
def fitted(plants):
    data = library.read(plants.train, not_="not")
    return data, library.RuleOutClassifier("linear", holdout=0.2).fit(data)


def test_a_dataset_prints_as_check_does(ruleout, plants, fitted):
    assert ruleout("check", plants.train, "--not", "not").out.strip() == str(fitted[0]).strip()


def test_the_same_predictions_and_figures(ruleout, plants, fitted):
    model, test = fitted[1], library.read(plants.test, is_="kind")
    options = "--proba", "--min-confidence", 0.999, "--out", "out.csv"
    ruleout("predict", plants.model, plants.test, *options)
    written = pd.read_csv("out.csv")
    p = written[[f"p_{name}" for name in model.classes_]]
    np.testing.assert_allclose(model.predict_proba(test), p, atol=1e-5)
    named = pd.Series(model.predict(test, min_confidence=0.999))
    assert named.fillna("").tolist() == written["prediction"].fillna("").tolist()
    told = ruleout("evaluate", plants.model, plants.test, "--truth", "kind", "--json").json
    found = library.evaluate(model, test).estimate
    assert [found.value, found.low, found.high] == [told["accuracy"], *told["interval"]]
    assert found.value == np.mean(model.predict(test) == plants.frame["kind"])


def test_a_commands_model_keeps_its_formats_in_python(ruleout, tmp_path):
    sizes = ["1,5", "2,25", "8,5", "9,25"] * 10
    rows = [f"{size};{'large' if size < '5' else 'small'}" for size in sizes]
    (tmp_path / "train.csv").write_text("\n".join(["size;wrong", *rows]))
    (tmp_path / "new.csv").write_text('size\n"1,250"\n"9,125"\n')
    ruleout("fit", "train.csv", "--not", "wrong", "--out", "model.ruleout")
    model = library.load("model.ruleout")
    for new in (library.read("new.csv"), pd.DataFrame({"size": ["1,250", "9,125"]})):
        assert model.predict(new).tolist() == ["small", "large"]


def test_no_class_that_is_ruled_out_is_predicted(plants, fitted):
    model, truth = fitted[1], plants.frame["kind"]
    assert not (model.predict(plants.frame, labels=truth) == truth).any()


@pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
def test_a_notebook_shows_users_text_as_text(tmp_path):
    frame = pd.DataFrame({"<b>size": [1.0, 9.0] * 40, "wrong": ["<script>a", "<script>b"] * 40})
    data = library.read(frame, not_="wrong")
    model = library.RuleOutClassifier("linear", holdout=0.5).fit(data)
    found = library.evaluate(model, data)
    model.to_html(tmp_path / "fit.html", data)
    found.to_html(tmp_path / "report.html")
    pages = [one._repr_html_() for one in (data, model, found)]
    for page in pages + [file.read_text() for file in tmp_path.iterdir()]:
        assert "lt;script" in page
        assert "<script>a" not in page
        assert "<b>size" not in page


def test_evaluate_names_what_is_missing(plants, fitted):
    with pytest.raises(InputError, match="Give the labels"):
        library.evaluate(fitted[1], plants.frame)
    with pytest.raises(InputError, match="isn't a fitted"):
        library.evaluate(library.RuleOutClassifier(), fitted[0])
