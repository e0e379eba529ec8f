"""Costs and rare classes, through the commands and in Python."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ruleout as package
from ruleout.errors import InputError, RuleOutWarning

NAMES = np.array(["fern", "oak", "yew"])
COSTS = np.array([[0, 1, 1], [1, 0, 1], [12, 12, 0]])


def plants(n, seed):
    """Yews are 4% of the rows, and look much like oaks."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, n, p=[0.48, 0.48, 0.04])
    size = np.array([0, 5, 6.5])[truth] + rng.normal(size=n)
    return pd.DataFrame({"size": size.round(6), "kind": NAMES[truth]}), truth


def fitted(rows, **parameters):
    return package.RuleOutClassifier("linear", **parameters).fit(package.read(rows, is_="kind"))


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    folder, (rows, truth) = tmp_path_factory.mktemp("rare"), plants(6000, 1)
    model = fitted(plants(2500, 0)[0], holdout=0.2)
    files = [folder / name for name in ("m.ruleout", "test.csv", "costs.csv")]
    model.save(files[0])
    rows.to_csv(files[1], index=False)
    files[2].write_text("class,cost\nyew,12\noak,1\nfern,1\n")
    p = model.predict_proba(rows)
    # Naming a class saves what missing it would cost.
    cheapest = (p * [1, 1, 12]).argmax(axis=1)
    return SimpleNamespace(**locals(), given=[*files[:2], "--costs", files[2]])


def test_predict_names_the_class_of_least_expected_cost(ruleout, rare):
    ruleout("predict", *rare.given, "--coverage", 0.5, "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert out["prediction"].tolist() == NAMES[rare.cheapest].tolist()
    assert (rare.cheapest != rare.p.argmax(axis=1)).mean() > 0.05
    np.testing.assert_allclose(out["confidence"], rare.p[range(6000), rare.cheapest], atol=1e-6)
    assert all(one.prediction in one.candidates for one in out.itertuples())
    assert rare.model.predict(rare.rows, costs=COSTS).tolist() == out["prediction"].tolist()


def test_costs_never_name_a_class_that_is_ruled_out(rare):
    hedge = [[0, 99, 1], [99, 0, 1], [99, 99, 0]]  # When in doubt, yew is cheapest.
    rows = pd.DataFrame({"size": [2.4, 2.4]})
    predictions = rare.model.predict(rows, [None, "yew"], costs=hedge)
    assert predictions[0] == "yew" != predictions[1]


def test_evaluate_gives_the_cost_of_those_predictions(ruleout, rare):
    pd.read_csv(rare.files[1]).assign(old="oak").to_csv("test.csv", index=False)
    given = rare.files[0], "test.csv", *rare.given[2:], "--truth", "kind", "--compare"
    result = ruleout("evaluate", *given, "old", "--json", "--report", "r.html").json
    real = COSTS[rare.truth, rare.cheapest].mean()
    assert result["cost"]["value"] == pytest.approx(real)
    assert result["accuracy"] == pytest.approx(np.mean(rare.truth == rare.cheapest))
    assert result["comparison"]["cost"]["value"] == pytest.approx(COSTS[rare.truth, 1].mean())
    gap, verdict = result["comparison"]["cost_difference"], result["comparison"]["verdict"]
    assert gap["value"] == pytest.approx(real - COSTS[rare.truth, 1].mean())
    assert "better than the column 'old': the difference in mean cost" in verdict
    assert "the difference in mean cost" in Path("r.html").read_text()
    assert result["dearest"].startswith("The dearest mistake, taking 'yew' for 'fern', costs 12.")
    printed = f"a row is {result['cost']['value']:.3g} (95%"  # `real` may lie on a tie.
    assert f"The mean cost {printed}" in Path("r.html").read_text()
    assert ruleout("evaluate", *given, rare.files[0]).out.count(printed) == 2
    column = ruleout("estimate", *given[1:-1], "--predictions", "old", "--json").json
    assert column["cost"] == result["comparison"]["cost"]


def test_a_class_that_the_model_lacks_needs_its_cost(rare):
    y, rows = package.labels(is_=["elm", "fern"]), pd.DataFrame({"size": [0.0, 0.1]})
    costs = {"fern": 1, "oak": 1, "yew": 12}
    assert package.evaluate(rare.model, rows, y, costs=costs | {"elm": 7}).cost.value == 3.5
    with pytest.raises(InputError, match="no cost for 'elm'"):
        package.evaluate(rare.model, rows, y, costs=costs)


def test_no_output_overwrites_the_costs(ruleout, rare):
    assert "costs.csv" in ruleout("predict", *rare.given, "-o", rare.files[2], status=2).err
    assert rare.files[2].read_text().startswith("class,cost")


def test_fit_and_evaluate_name_the_weak_class(ruleout, rare):
    sentence = "Recall is far below the accuracy for 'yew', "
    fit = ruleout("fit", rare.files[1], "--is", "kind", "--model", "linear", "-o", "m.ruleout")
    assert sentence in fit.out
    given = "evaluate", *rare.files[:2], "--truth", "kind"
    recall = np.mean(rare.p.argmax(axis=1)[rare.truth == 2] == 2)
    assert f"{sentence}{recall:.1%}" in ruleout(*given).out
    assert ruleout(*given, "--json").json["weak_classes"] == ["yew"]


def test_a_figure_that_is_too_wide_is_left_out_everywhere(ruleout, rare):
    wrong = (rare.truth[:16] + 1 + np.arange(16) % 2) % 3
    wrong[:2] = rare.p[:2].argmax(axis=1)
    rare.rows[:16].assign(kind=NAMES[wrong]).to_csv("few.csv", index=False)
    given = "evaluate", rare.files[0], "few.csv", "--not", "kind", "--selection", "uniform"
    result = ruleout(*given, "--json", "--report", "r.html").json
    data = package.read("few.csv", not_="kind")
    figure = f"{package.evaluate(rare.model, data, selection='uniform').estimate.value:.1%}"
    assert (result["too_wide"], result["thresholds"][0]["accuracy"]) == (True, None)
    assert [one["recall"]["value"] for one in result["classes"]] == [None] * 3
    span = "from {:.1%} to {:.1%}".format(*result["interval"])
    for text in (ruleout(*given).out, Path("r.html").read_text()):
        assert span in text
        assert not re.search(f"(is|about) {figure[:2]}|{figure}  \\d", text)


def test_shortlists_per_class_hold_the_rare_class(ruleout, rare):
    given = "predict", *rare.files[:2], "--per-class", "-o", "out.csv"
    assert "Every shortlist" not in ruleout(*given, "--coverage", 0.9).err
    sets = rare.model.predict_sets(rare.rows, 0.9, per_class=True)
    listed = pd.read_csv("out.csv")["candidates"].str.get_dummies(";")
    np.testing.assert_array_equal(listed, sets)
    assert min(sets[rare.truth == k, k].mean() for k in range(3)) > 0.87
    assert sets.sum(axis=1).mean() < 1.5
    assert rare.model.predict_sets(rare.rows, 0.9)[rare.truth == 2, 2].mean() < 0.5
    assert "Give their --coverage" in ruleout(*given, status=2).err


@pytest.mark.parametrize(("n", "names"), [(300, "'yew':"), (4, "'fern', 'oak', 'yew':")])
def test_a_class_with_too_few_rows_is_always_listed(rare, n, names):
    rows = plants(n, 2)[0]
    rows.loc[:2, "kind"] = NAMES
    with pytest.warns(RuleOutWarning, match=f"Every shortlist holds {names}"):
        sets = fitted(rows).predict_sets(rare.rows, per_class=True)
    assert sets[:, 2].all()
    assert sets.all() == (n == 4)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_earlier_model_says_that_it_has_no_shortlists_per_class(version):
    model = package.load(Path(__file__).parents[1] / f"classifier/saved/v{version}/cpe.ruleout")
    with pytest.raises(InputError, match=r"shortlists per class.*Fit it anew"):
        model.predict_sets(np.zeros((1, 3)), per_class=True)


def test_predict_says_how_it_read_the_costs_and_what_a_threshold_drops(ruleout, rare):
    plain = ruleout("predict", *rare.given, "-o", "out.csv").err
    assert plain.strip() == "The dearest mistake, taking 'yew' for 'fern', costs 12."
    given = "predict", *rare.given, "--min-confidence", 0.5, "-o", "out.csv"
    assert "drops the rows that the costs changed" in ruleout(*given).err
    with pytest.warns(RuleOutWarning, match="drops the rows that the costs changed"):
        rare.model.predict(rare.rows, min_confidence=0.5, costs=COSTS)
